// Writes the events of `node --test` as a report of Gofer's. A subtest counts as part of its test.
"use strict";
const path = require("path");

// Returns the cases of a finished test or suite, with IDs that start at its own name.
function casesOf(data, hasFailed, inner) {
  if (data.details.type === "suite") {
    const cases = inner.map((each) => ({ ...each, id: `${data.name} > ${each.id}` }));
    const isExplained = !hasFailed || inner.some((each) => each.status === "failed");
    if (isExplained) return cases;
  }
  if (!hasFailed || data.todo) {
    return [{ id: data.name, status: data.skip || data.todo ? "skipped" : "passed" }];
  }
  const error = data.details.error.cause || data.details.error;
  const own = { message: String(error.message || error), traceback: String(error.stack || "") };
  const cause = inner.find((each) => each.status === "failed") || own;
  return [{ ...cause, id: data.name, status: "failed" }];
}

module.exports = async function* report(events) {
  const cases = [];
  let hasStoppedEarly = false;
  // For each depth, the cases whose test or suite has not finished yet.
  const waiting = [];
  for await (const { type, data } of events) {
    if (type !== "test:pass" && type !== "test:fail") continue;
    const inner = waiting.splice(data.nesting + 1).flat();
    const finished = casesOf(data, type === "test:fail", inner);
    if (data.nesting > 0) {
      waiting[data.nesting] = [...(waiting[data.nesting] || []), ...finished];
      continue;
    }
    // A file that fails to load, or that has no test, is reported as a test with its own name.
    const file = path.relative(process.cwd(), data.file || data.name);
    const isFile = path.resolve(data.name) === path.resolve(file);
    if (isFile && type === "test:pass" && process.execArgv.join().includes("name-pattern")) continue;
    hasStoppedEarly ||= isFile && type === "test:fail";
    cases.push(...finished.map((each) => ({ ...each, id: isFile ? file : `${file}::${each.id}` })));
  }
  yield JSON.stringify({ cases, has_stopped_early: hasStoppedEarly });
};
