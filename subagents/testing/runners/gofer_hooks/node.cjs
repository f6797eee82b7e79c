// Adds Gofer's options to the command line of Jest, Vitest or `node --test`.
// Every Node loads this first. For `node --test`, the wrapper calls `runNodeTest`.
"use strict";
const fs = require("fs");
const path = require("path");

const JEST = /\/(jest|jest-cli)\/bin\/jest\.js$|\/react-scripts\/scripts\/test\.js$/;
const VITEST = /\/vitest\/vitest\.mjs$/;
const RUNS_NO_TESTS =
  /^(-h|-v|--(help|version|listTests|showConfig|clearCache|watch|watchAll)|list|bench|init)$/;
const CONFIG = /^(package\.json|(jest|vite|vitest)\.(config|workspace)\.\w+)$/;

// Makes an empty report, and returns it with what Gofer asks of the runner.
function takeHarness(runner, suffix) {
  const report = path.join(__dirname, "reports", `${process.pid}-${Date.now()}.${runner}.${suffix}`);
  fs.writeFileSync(report, "");
  process.env.GOFER_HARNESS_TAKEN = report;
  const request = require(path.join(__dirname, `${runner}.json`));
  const places = { report, coverage: `${report}.${runner}.lcov` };
  const fill = (option) =>
    option.replace(/^(--[\w.-]+=)\{(report|coverage)\}$/, (_, name, place) => name + places[place]);
  const measuring = request.measuring.map(fill);
  return { ...places, options: request.options.map(fill), files: request.files, measuring };
}

// Adds a runner's options for coverage, unless they would displace a threshold of the project's.
// The runner writes a folder, whose one report is then moved to where Gofer looks.
function measure({ coverage, measuring }) {
  if (!measuring.length || isConfigured(/coverageThreshold|thresholds/, process.argv)) return;
  addOptions(measuring);
  process.on("exit", () => {
    const written = path.join(coverage, "lcov.info");
    if (fs.existsSync(written)) fs.renameSync(written, `${coverage}.javascript.lcov`);
  });
}

// Returns the coverage provider that the project has installed, if there is one.
function vitestProvider() {
  return ["v8", "istanbul"].find((name) => {
    try {
      return require.resolve(`@vitest/coverage-${name}/package.json`, { paths: [process.cwd()] });
    } catch {
      return false;
    }
  });
}

// Adds options to this process's arguments, and takes out those that they replace.
function addOptions(options) {
  const replacesCoverage = options.some((option) => option.startsWith("--coverage"));
  const kept = process.argv.filter((word) => !(replacesCoverage && /^--coverage(=|$)/.test(word)));
  const end = kept.includes("--") ? kept.indexOf("--") : kept.length;
  process.argv = [...kept.slice(0, end), ...options, ...kept.slice(end)];
}

// Returns a runner's arguments without its paths. A word after an option may be that one's value.
function withoutPaths(words) {
  const mayBeValue = (index) => /^-(?!-test$|-run$|-globals$)[^=]*$/.test(words[index - 1]);
  return words.filter((word, index) => /^-|^run$/.test(word) || mayBeValue(index));
}

function hookJest() {
  const request = takeHarness("jest", "json");
  const { report, options } = request;
  addOptions(options);
  measure(request);
  process.on("exit", (code) => {
    // Jest leaves without results if it finds no test file. So does a test that calls process.exit.
    const isEndedByTest = new Error().stack.includes("jest-runner");
    if (code === 0 && !isEndedByTest && fs.statSync(report).size === 0) {
      fs.writeFileSync(report, '{"cases": []}');
    }
  });
}

function hookVitest() {
  const hasReporter = process.argv.some((word) => word.startsWith("--reporter"));
  const request = takeHarness("vitest", "xml");
  const { options, files, measuring } = request;
  if (files.length) {
    const [node, script, ...words] = process.argv;
    process.argv = [node, script, ...withoutPaths(words)];
  }
  addOptions([...(hasReporter ? [] : ["--reporter=default"]), ...options, ...files]);
  const provider = measuring.length && vitestProvider();
  if (provider) measure({ ...request, measuring: [...measuring, `--coverage.provider=${provider}`] });
}

function runNodeTest(words) {
  const { report, options, files, measuring } = takeHarness("node_test", "json");
  const chosen = files.filter((file) => fs.existsSync(file));
  if (files.length && !chosen.length) {
    fs.writeFileSync(report, '{"cases": []}');
    return;
  }
  // Under a loader, the lines that run are not those of the file.
  const mayMeasure = !words.some((word) => /coverage|^--(import|loader|require)|^-r$/.test(word));
  if (measuring.length && mayMeasure && require("node:test/reporters").lcov) options.push(...measuring);
  // With two reporters, each needs a destination.
  const has = (name) => words.some((word) => word.split("=")[0] === name);
  if (!has("--test-reporter")) options.push("--test-reporter=spec");
  if (!has("--test-reporter-destination")) options.push("--test-reporter-destination=stdout");
  const own = chosen.length ? withoutPaths(words) : words;
  const { spawnSync } = require("child_process");
  const ended = spawnSync(process.execPath, [...options, ...own, ...chosen], { stdio: "inherit" });
  process.exitCode = ended.status === null ? 1 : ended.status;
}

// Returns whether the project has a setting that Gofer's option would replace, or clash with.
function isConfigured(setting, words) {
  const configs = fs.readdirSync(".").filter((name) => CONFIG.test(name));
  const texts = configs.map((name) => fs.readFileSync(name, "utf8"));
  // What another script of package.json gives its runner is no setting of this one.
  const settings = texts.map((text) => text.replace(/--\w+/g, ""));
  return [...words, ...settings].some((text) => setting.test(text));
}

function hookThisProcess() {
  const [, script = "", ...words] = process.argv;
  if (process.env.GOFER_HARNESS_TAKEN || words.some((word) => RUNS_NO_TESTS.test(word))) return;
  const program = fs.existsSync(script) ? fs.realpathSync(script) : "";
  if (JEST.test(program) && !isConfigured(/testResultsProcessor/, words)) hookJest();
  if (VITEST.test(program) && !isConfigured(/outputFile/, words)) hookVitest();
}

// The wrapper took itself off the PATH, but the Node that this one starts needs it again.
if (!process.env.GOFER_HARNESS_TAKEN) {
  process.env.PATH = `${path.join(__dirname, "bin")}:${process.env.PATH}`;
}
hookThisProcess();
module.exports = { runNodeTest };
