"""The bingped command: parses arguments, calls the libraries and prints."""
