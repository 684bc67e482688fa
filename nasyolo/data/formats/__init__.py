"""The dataset readers. To add a format, write one module here and name it in FORMATS.

A reader is `read(path, *, with_test) -> Listing | None`. It returns None if the file or folder is not in its format.
To report a mistake and read on, it raises InputError inside `with listing.findings:`.
"""

# The readers are tried in this order.
FORMATS = {
    "yolo": "nasyolo.data.formats.yolo:read",
    "coco": "nasyolo.data.formats.coco:read",
    "voc": "nasyolo.data.formats.voc:read",
    "visdrone": "nasyolo.data.formats.visdrone:read",
}
