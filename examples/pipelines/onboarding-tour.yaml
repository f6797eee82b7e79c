# yaml-language-server: $schema=../../docs/pipeline.schema.json
# gofer pipeline run onboarding-tour --input topic="how a payment is refunded"
name: onboarding-tour
description: A tour of the repository for someone's first day.
inputs:
  topic: how a request travels from the entry point to storage
workers:
  scout: { type: explore, prompt: Give path:line for every claim. }
  guide: { type: plan, description: Turns what the scouts found into a reading order. }
tasks:
  - name: layout
    subject: Map the folders
    worker: scout
    prompt: Say what each top-level folder is for, and name the entry points.
  - name: setup
    subject: Find how to run it
    worker: scout
    prompt: Find the exact commands that install, run and test this project, and what they need.
  - name: trace
    subject: Trace one path
    worker: scout
    prompt: Trace {{ topic }}, step by step.
  - name: tour
    subject: Your first day
    active_form: Writing the tour
    worker: guide
    after: [layout, setup, trace]
    prompt: >
      Write a tour for someone who is new here: the commands to get running, then at most seven
      files to read in order, each with what to notice, then one small first change to try.
