"""Prometheus's HTTP API, on aiohttp.

listener.py       who is let in, and errors as Prometheus reports them
api.py            the endpoints; arguments.py reads their parameters
rule_api.py       those for rules and alerts, whose JSON is in rule_listings.py
own_metrics.py    /metrics
results.py        answers as JSON, in the envelope of responses.py
compression.py    gzip
metadata.py       series, labels and their values
remote_write.py   reads what a Prometheus sends
"""
