"""`tf.data` pipelines in memory. The stages that call functions are in `executor/datasets.py`."""
