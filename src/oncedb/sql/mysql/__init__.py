"""The MySQL dialect, with gitbase's functions. A name that MySQL has means what it does there, or is refused.

tokens, grammar      what is written differently; the rest of the parser, and the binder, are shared
conversions          how a value becomes a number, a text or a date where one is wanted
calls                from a name to its meaning, which `operators` and the `…_functions` declare
information_schema   the catalog as MySQL's clients read it
words                statements as words, for a server
"""
