"""The methods that bingped is measured against."""
