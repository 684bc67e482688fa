"""Uses .pt files in a process that cannot import nasyolo. Usage: in_ultralytics.py DATA IMAGE FILE..."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from ultralytics import YOLO

sys.modules["nasyolo"] = None
data, image, *files = sys.argv[1:]
for file in files:
    model, found = YOLO(file), {}
    found["boxes"] = model.predict(image, conf=0.1, iou=0.7, rect=False, verbose=False)[0].boxes.data.tolist()
    found["names"] = list(model.names.values())
    batch = torch.rand(2, 3, 96, 160, generator=torch.Generator().manual_seed(0))
    np.save(f"{file}.npy", model.model(batch)[0].numpy())
    found["features"] = list(model.model(batch, embed=1)[-1].shape)  # as its trackers ask for them
    session = onnxruntime.InferenceSession(model.export(format="onnx", imgsz=[96, 160], batch=2, simplify=False))
    np.save(f"{file}.onnx.npy", session.run(None, {"images": batch.numpy()})[0])
    if file == files[0]:
        found["map"] = 100 * model.val(data=data, plots=False, workers=0).box.map
        try:
            model.train(data=data, epochs=1, plots=False)
        except KeyError as error:
            found["train"] = str(error)
    Path(f"{file}.json").write_text(json.dumps(found))
