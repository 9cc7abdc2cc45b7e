"""The MySQL protocol, on mysql-mimic's authentication and packets.

listener.py      accepts connections; wire.py frames their packets
connection.py    takes commands, after login.py; parameters.py reads values, and replies.py answers
client.py        runs one client's statements; transactions.py says when they commit
rewriting.py     puts values in the place of @@variables and the like
variables.py     SET, and the system variables
listings.py      SHOW; tables.py describes tables; processes.py lists and kills
columns.py       types as MySQL's; rows.py encodes values
"""
