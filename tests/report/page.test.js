import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { HOSTILE_MODEL_PATH, HOSTILE_EVENTS, HOSTILE_STATES, assertContainsAll, runMtl, withPage, writeTempFile } from "./support.js";

/**
 * @typedef {import("playwright-core").Page} Page
 * @typedef {{ transition: number, to: string, event?: string }} SavedStep
 * @typedef {{ id: number, steps: SavedStep[] }} SavedTest
 */

/** @param {...string} args */
function writeReport(...args) {
  const path = writeTempFile("report.html", "");
  runMtl("report", "--seed", "1", "-o", path, ...args);
  return path;
}

/**
 * @param {string} model
 * @param {number} count
 * @returns {SavedTest[]}
 */
function generateTests(model, count) {
  const lines = runMtl("run", model, "-n", String(count), "--seed", "1", "--format", "jsonl").trim().split("\n");
  return lines.map((line) => JSON.parse(line));
}

/**
 * Writes the results of a system that fails on `event` with `message`, and returns their path.
 * @param {SavedTest[]} tests
 * @param {string} event
 * @param {string} message
 */
function writeResults(tests, event, message) {
  const resultLines = tests.map((savedTest) => {
    const step = savedTest.steps.findIndex((step) => step.event === event) + 1;
    const failure = { verdict: "fail", failed_step: step, failure: { kind: "error", message }, steps: savedTest.steps.slice(0, step) };
    return JSON.stringify({ ...savedTest, ...(step > 0 ? failure : { verdict: "pass" }) });
  });
  return writeTempFile("results.jsonl", resultLines.join("\n"));
}

/**
 * @param {Page} page
 * @param {string} selector
 */
function getTexts(page, selector) {
  return page.locator(`#drawing ${selector} text`).allTextContents();
}

/**
 * Returns the ids of the transitions whose labels have the CSS class `name`.
 * @param {Page} page
 * @param {string} name
 */
async function getMarkedTransitions(page, name) {
  const labels = page.locator(`#drawing .label.${name}`);
  const numbers = await labels.evaluateAll((elements) => elements.map((element) => Number(element.getAttribute("data-t"))));
  return new Set(numbers);
}

/**
 * @param {Page} page
 * @param {string} selector
 */
async function getBoundingBox(page, selector) {
  const boundingBox = await page.locator(selector).first().boundingBox();
  assert.ok(boundingBox);
  return boundingBox;
}

test("sub-models open from the menu and from their states", () =>
  withPage(writeReport("examples/shop.mtl"), async (page) => {
    assertContainsAll(await getTexts(page, ".node"), ["Browse", "Details"]);
    await page.selectOption("#subgraph", { label: "Shop" });
    assert.ok(!(await getTexts(page, ".node")).includes("Details"));
    await page.locator(".node.group", { hasText: "Subscribe" }).click();
    assert.deepEqual(await getTexts(page, ".node"), ["Invoke", "Details", "Confirm", "End"]);
    assert.equal(await page.locator("#subgraph option:checked").textContent(), "Subscribe");
    await page.click("#parent");
    assertContainsAll(await getTexts(page, ".node"), ["Browse"]);
  }));

test("the diagram zooms, pans and fits", () =>
  withPage(writeReport("examples/atm.mtl"), async (page) => {
    const fitted = await getBoundingBox(page, ".node");
    await page.click("#zoom-in");
    const zoomed = await getBoundingBox(page, ".node");
    assert.ok(Math.abs(zoomed.width / fitted.width - 1.5) < 0.05);
    const viewport = await getBoundingBox(page, "#viewport");
    await page.mouse.move(viewport.x + 20, viewport.y + 20);
    await page.mouse.down();
    await page.mouse.move(viewport.x + 120, viewport.y + 70, { steps: 5 });
    await page.mouse.up();
    assert.equal(Math.round((await getBoundingBox(page, ".node")).x - zoomed.x), 100);
    await page.mouse.wheel(0, -100);
    await page.waitForFunction((width) => (document.querySelector(".node")?.getBoundingClientRect().width ?? 0) > 1.1 * width, zoomed.width);
    await page.click("#fit");
    assert.deepEqual(await getBoundingBox(page, ".node"), fitted);
  }));

test("coverage and steps are those of the tests that `run` prints", () =>
  withPage(writeReport("examples/shop.mtl", "-n", "6"), async (page) => {
    const tests = generateTests("examples/shop.mtl", 6);
    await page.selectOption("#color-scheme", "coverage");
    assert.deepEqual(await getMarkedTransitions(page, "covered"), new Set(tests.flatMap((savedTest) => savedTest.steps.map((step) => step.transition))));
    await page.selectOption("#subgraph", { label: "Shop" });
    for (const [testIndex, { steps }] of tests.entries()) {
      await page.selectOption("#test", String(testIndex));
      for (const [stepIndex, step] of steps.entries()) {
        if (stepIndex > 0) await page.click("#next");
        assert.deepEqual(await getMarkedTransitions(page, "current"), new Set([step.transition]));
        assert.ok((await page.textContent("#steps [aria-current]"))?.includes(`→ ${step.to}`));
      }
      assert.ok(await page.isDisabled("#next"));
    }
  }));

test("expected use is coloured by powers of ten", () =>
  withPage(writeReport("examples/atm.mtl"), async (page) => {
    assertContainsAll(await getTexts(page, ".label.usage-0"), ["insert_card"]);
    // `power_cut` has probability 0.1% in each of about 3.6 steps of a test.
    assertContainsAll(await getTexts(page, ".label.usage-3"), ["power_cut 0.1%"]);
    assertContainsAll(await page.locator("#legend button").allTextContents(), ["from 0.001 (1)"]);
  }));

test("a failure is coloured, and its test opens at the failed step", () => {
  const tests = generateTests("examples/shop.mtl", 300);
  const failed = tests.filter((savedTest) => savedTest.steps.some((step) => step.event === "restock"));
  return withPage(writeReport("examples/shop.mtl", "--results", writeResults(tests, "restock", "out of stock")), async (page) => {
    assert.equal(await page.textContent("#verdict h2"), `${failed.length} of 300 tests failed`);
    assert.deepEqual(await getTexts(page, ".label.failed"), ["restock(count) 1%"]);
    await page.click("#failures a");
    assert.equal(await page.locator("#test option:checked").textContent(), `Test ${failed[0].id}: failed`);
    assert.match((await page.textContent("#steps [aria-current]")) ?? "", /^restock.*out of stock$/);
  });
});

test("hostile names stay text", () => {
  const message = "</script><script>alert(1)</script><!--<script>";
  return withPage(writeReport(HOSTILE_MODEL_PATH, "--results", writeResults(generateTests(HOSTILE_MODEL_PATH, 2), "[link](x)", message)), async (page) => {
    assertContainsAll(await getTexts(page, ""), [...HOSTILE_STATES, ...HOSTILE_EVENTS]);
    await page.click("#requirements a");
    await page.fill("#search", "<script");
    await page.press("#search", "Enter");
    assert.equal(await page.textContent("#details h3"), "<script>");
    assert.equal(await page.textContent("#steps strong"), message);
    assert.equal(await page.textContent("#requirements td"), "<i>REQ</i>");
    assert.equal(await page.locator("script").count(), 2);
    assert.equal(await page.locator("img, i, svg[onload]").count(), 0);
  });
});

// LARGE_MODELS is a JSON object that maps the path of each model of about 2,500 states to the name
// of one of its states.
/** @type {Record<string, string>} */
const largeModels = JSON.parse(process.env.LARGE_MODELS ?? "{}");

for (const [model, state] of Object.entries(largeModels)) {
  test(`a state of ${model} is found and shown legibly`, () => {
    const path = writeReport(model, "-n", "2000");
    assert.ok(statSync(path).size < 6e6);
    return withPage(path, async (page) => {
      assert.match((await page.textContent(".hint")) ?? "", /Only \d+ of the 2,000 tests/);
      await page.fill("#search", state);
      await page.press("#search", "Enter");
      assert.equal(await page.textContent("#details h3"), state);
      const [node, viewport] = [await getBoundingBox(page, ".node.selected"), await getBoundingBox(page, "#viewport")];
      assert.ok(node.height > 16 && node.x > viewport.x && node.x < viewport.x + viewport.width);
      assert.ok(node.y > viewport.y && node.y < viewport.y + viewport.height);
    });
  });
}
