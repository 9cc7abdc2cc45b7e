"""Functions of dates, times and intervals, and the calendar and time zones that they rest on."""
