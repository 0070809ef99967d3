"""Compiling, caching and running programs. A call goes down this list:

    model       the Python API, on one of the `sources`, with its `variables`
    fallback    chooses between XLA alone and the `host`
    function    finds the program for the call's shapes, in memory or in the `cache`
    compiler    or else runs the passes, and `xla` compiles what they give
    program     runs it on the inputs and the `weights`, perhaps as `replicas`

`exporting` gives a model to other tools, and `reports` describe and measure one.
"""
