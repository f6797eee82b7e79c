# yaml-language-server: $schema=../../docs/pipeline.schema.json
# With the branch checked out:  gofer pipeline run branch-review --input base=main
name: branch-review
description: Review a branch from three angles, then merge the findings.
inputs:
  base: main
workers:
  auditor:
    agent: agents/security-auditor.md
  reader:
    type: explore
    description: Reads the code around a change.
    prompt: Report at most five findings, each as path:line and one sentence. Say so if you have none.
  editor:
    type: general
    description: Writes the review that people read.
tasks:
  - name: diff
    subject: Look for bugs in the diff
    errand: review
    prompt: "{{ base }}...HEAD"
  - name: security
    subject: Audit the changed code
    active_form: Auditing the changed code
    worker: auditor
    after: [diff]
    prompt: Audit the files that this branch changes.
  - name: tests
    subject: Find what is not tested
    active_form: Reading the tests
    worker: reader
    after: [diff]
    prompt: For the files that this branch changes, find behaviour that no test would catch if it broke.
  - name: callers
    subject: Check the callers
    active_form: Checking the callers
    worker: reader
    after: [diff]
    prompt: Find the code that uses the files that this branch changes, and say what no longer fits.
  - name: review
    subject: The review
    active_form: Merging the findings
    worker: editor
    tools: [read_file]
    after: [diff, security, tests, callers]
    prompt_file: prompts/merge-findings.md
