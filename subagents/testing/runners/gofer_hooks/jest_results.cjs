// Writes Jest's results as a report of Gofer's, and hands them on unchanged.
"use strict";
const fs = require("fs");
const path = require("path");

function casesOf(file) {
  const name = path.relative(process.cwd(), file.testFilePath);
  const cases = file.testResults.map((test) => {
    const traceback = test.failureMessages.join("\n");
    return {
      id: `${name}::${test.fullName}`,
      status: ["passed", "failed"].includes(test.status) ? test.status : "skipped",
      message: traceback.split(/\n +at /)[0],
      traceback,
    };
  });
  if (file.testExecError) {
    const message = String(file.testExecError.message || "");
    cases.push({ id: name, status: "failed", message, traceback: file.failureMessage || "" });
  }
  return cases;
}

// JSON has no room for half a character.
const wholeCharacters = (key, value) =>
  typeof value === "string" ? Buffer.from(value).toString() : value;

module.exports = (results) => {
  const report = {
    cases: [].concat(...results.testResults.map(casesOf)),
    has_stopped_early:
      results.numRuntimeErrorTestSuites > 0 ||
      results.testResults.length < results.numTotalTestSuites,
  };
  fs.writeFileSync(process.env.GOFER_HARNESS_TAKEN, JSON.stringify(report, wholeCharacters));
  return results;
};
