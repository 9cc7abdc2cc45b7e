"""A query's program, as data: its tasks, what each waits for, and the facts that their code assumes.

Nothing here runs. `execution.lowering` makes a program from a plan, and `execution.scheduler` runs it.
"""
