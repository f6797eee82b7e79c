"""What Gofer does on a forge without being called from Discord.

| Module | Holds |
|---|---|
| `round` | the poll, which starts a job for each push and each comment that is for Gofer |
| `comments` | finding those comments, and what each asks for |
| `tasks` | that job: a review, a proof, a request or a rejection |
| `contexts` | what such work may see and do |
| `see_through` | taking one of Gofer's own pull requests to where it can be merged |
"""
