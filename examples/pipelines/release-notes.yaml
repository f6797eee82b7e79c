# yaml-language-server: $schema=../../docs/pipeline.schema.json
# gofer pipeline run release-notes --input since=v1.4.0
name: release-notes
description: Write release notes for everything since a tag.
inputs:
  since: # No default: it must be given.
  readers: people who use the product and do not read its code
workers:
  scout: { type: explore, description: Checks claims against the code. }
  writer: { type: general, prompt: Use plain words. Never name a change that no report names. }
tasks:
  - name: changes
    subject: Describe what changed
    errand: commit-msg
    prompt: "{{ since }}..HEAD"
  - name: upgrade
    subject: Find what breaks an upgrade
    worker: scout
    after: [changes]
    prompt: >
      Look at the code behind these changes. List renamed or removed settings, commands and
      endpoints, and new migrations, each with what someone who upgrades must do.
  - name: style
    subject: Learn the changelog's style
    worker: scout
    prompt: >
      Find the changelog or earlier release notes. Report their headings, tense and length, with
      one entry as a sample. Say so if there are none.
  - name: notes
    subject: Release notes
    active_form: Writing the notes
    worker: writer
    tools: []
    after: [changes, upgrade, style]
    prompt: >
      Write the release notes since {{ since }} for {{ readers }}, in the changelog's style.
      Steps for upgrading come first.
