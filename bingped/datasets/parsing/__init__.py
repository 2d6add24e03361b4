"""What the readers of labels and the readers of results share. Nothing here depends on `Dataset`.

- `directories`: finding the files, and detecting their format from their first lines;
- `text`, `table`, `matfile`: reading a file, with errors that name it;
- `coco`, `kitti`, `yolo`: the parts of those formats that labels and results have in common;
- `classes`, `videos`, `sizes`: class names, frame numbering and image sizes;
- `box_checks`: validation of boxes.
"""
