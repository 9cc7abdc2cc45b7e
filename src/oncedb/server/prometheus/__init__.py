"""Prometheus's HTTP API, on aiohttp.

listener.py       who is let in, and errors as Prometheus reports them
api.py            the endpoints; arguments.py reads their parameters
results.py        answers as JSON
metadata.py       series, labels and their values
remote_write.py   reads what a Prometheus sends
"""
