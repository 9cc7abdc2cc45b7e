"""`oncedb serve`: one event loop talks to the clients, and threads run their statements.

serving.py     opens the ports, and closes them
service.py     what both protocols work with
options.py     what can be chosen, and the limits
accounts.py    who may connect, and who may write
sessions.py    the sessions of clients, and those that their queries share
scheduler.py   batches, turns, and stopping
rules.py       follows a workload, and reloads it
notices.py     the alerts that fire or were resolved; alertmanager.py sends them
mysql/         the MySQL protocol
prometheus/    Prometheus's HTTP API
"""
