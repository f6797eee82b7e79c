"""Work that runs at set times.

Once a minute, a round looks for the schedules that are due. Using up a time and storing the job
for it are one transaction, so each time fires once, however many bots share the database.
"""
