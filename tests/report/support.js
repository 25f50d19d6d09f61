import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const HOSTILE_MODEL_PATH = "tests/suite/fixtures/hostile_names.mtl";

/** The expected display names of the states in `HOSTILE_MODEL_PATH`. */
export const HOSTILE_STATES = [
  "<script>",
  "</script>",
  '"; x',
  "-->",
  "=1+1",
  "<!--",
  "a &amp; b",
  "back\\N\\",
  "line␊break␀␛",
  "direction LR",
  "%%{init: {}}%%",
  "**bold** _it_ `c` $$x$$",
  "{{ name }}",
  "]]> } [*] = Inner",
  "李雷 ﬂ°°60¶ß",
];
export const HOSTILE_EVENTS = ["<b>event</b>(note)", "1. item", "[link](x)", "direction TB", "<<fork>> [[choice]]"];

const tempDirectory = mkdtempSync(join(tmpdir(), "mtl-report-"));
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });

after(async () => {
  await browser.close();
  rmSync(tempDirectory, { recursive: true });
});

/**
 * Runs `mtl` and returns its standard output.
 * @param {...string} args
 */
export function runMtl(...args) {
  return execFileSync(process.env.MTL ?? "mtl", args, { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });
}

/**
 * Writes `text` to a temporary file called `name`, and returns its path.
 * @param {string} name
 * @param {string} text
 */
export function writeTempFile(name, text) {
  writeFileSync(join(tempDirectory, name), text);
  return join(tempDirectory, name);
}

/**
 * Opens `path` and calls `callback` with the page. Fails if the page logs an error, opens a dialog or requests another URL.
 * @param {string} path
 * @param {(page: import("playwright-core").Page) => Promise<void>} callback
 */
export async function withPage(path, callback) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true });
  const url = pathToFileURL(path).href;
  /** @type {string[]} */
  const errors = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("request", (request) => request.url() !== url && errors.push(request.url()));
  page.on("dialog", (dialog) => errors.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  try {
    await page.goto(url);
    await callback(page);
  } finally {
    await page.close();
    assert.deepEqual(errors, []);
  }
}

/**
 * Asserts that `actual` contains every item of `expected`.
 * @param {string[]} actual
 * @param {string[]} expected
 */
export function assertContainsAll(actual, expected) {
  assert.deepEqual(
    expected.filter((text) => !actual.includes(text)),
    [],
    `missing from ${JSON.stringify(actual)}`,
  );
}
