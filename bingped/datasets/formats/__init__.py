"""One module for each label format. Modules are discovered automatically, except those named `_*`.

It defines:

- `RANK`: if a directory holds labels in several formats, the one with the lowest rank is read;
- `LAYOUT`: a pattern for the lower-case paths of its label files, from the data set's directory;
- `find(files, root)`: those of the files that are in this format;
- `has_images(files, root)`: whether their images are where the format usually has them;
- `read(files, request)`: the `Dataset` that they describe.

`root` is the path that the user named. `LAYOUT` and `has_images` distinguish a data set from a directory of
photos.
"""
