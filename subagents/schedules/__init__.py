"""Jobs that run at set times.

Gofer's table says what is due and who has taken it. DBOS holds each schedule's id and times, and
its tick only asks the bot to look. So a tick that comes twice, or for a schedule that is gone, does
nothing, and one that is lost is made up for by the next look.
"""
