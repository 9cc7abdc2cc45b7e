"""The Resample and Panes operators.

Samples are found through a `Directory`, and fetched a series at a time (`reading`). Range functions then
slide a window along them (`sliding`), or merge panes (`composing`) that several windows share (`chains`).
Small queries have grids instead (`steps`), mostly filled without a kernel (`few`).
"""
