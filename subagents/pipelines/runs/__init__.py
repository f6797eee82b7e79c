"""Running pipelines. Importing any of this loads the database, and `workflows` loads DBOS.

A run's `plan` is fixed when it starts. Its host, the process that started or adopted it, runs one
workflow, which queues a workflow for each task that is ready: on the host's own queue, or on the
one that the workers share. DBOS holds only ids; what the tasks say is in Gofer's own tables.
"""
