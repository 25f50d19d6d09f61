import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { HOSTILE_MODEL_PATH, HOSTILE_EVENTS, HOSTILE_STATES, assertContainsAll, runMtl, withPage, writeTempFile } from "./support.js";

/** Maps the path of a model to labels that its diagram must contain. */
const EXPECTED_LABELS = {
  "examples/atm.mtl": ["Verify", "[pin == 1234]", "any state"],
  "examples/shop.mtl": ["Order placed", "Checkout = Payment", "Details"],
  "examples/flight.mtl": ["Fly = Flight", "Cruise = Autopilot | Radio", "Holding", "80%"],
  [HOSTILE_MODEL_PATH]: [...HOSTILE_STATES, ...HOSTILE_EVENTS],
};

for (const [model, expected] of Object.entries(EXPECTED_LABELS)) {
  test(`${model} as SVG has every label inside its box`, () =>
    withPage(writeTempFile("graph.svg", runMtl("graph", model)), async (page) => {
      assertContainsAll(await page.locator("text").allTextContents(), expected);
      const overflowingLabels = await page.locator("rect ~ text").evaluateAll((texts) => {
        const getWidth = (/** @type {Element | null | undefined} */ element) => element?.getBoundingClientRect().width ?? 0;
        return texts.filter((text) => getWidth(text) > getWidth(text.parentElement?.querySelector("rect"))).map((text) => text.textContent);
      });
      assert.deepEqual(overflowingLabels, []);
    }));

  test(`${model} renders in Graphviz`, async () => {
    const input = runMtl("graph", model, "--format", "dot");
    // Standard error is merged into the output, so a warning fails the match below.
    const svg = execFileSync("sh", ["-c", "dot -Tsvg 2>&1"], { input, encoding: "utf8" });
    assert.match(svg, /^<\?xml/);
    await withPage(writeTempFile("dot.svg", svg), async (page) => assertContainsAll(await page.locator("text").allTextContents(), expected));
  });

  test(`${model} renders in Mermaid`, () =>
    withPage(writeTempFile("blank.html", "<!DOCTYPE html><main></main>"), async (page) => {
      await page.addScriptTag({ path: "tests/report/node_modules/mermaid/dist/mermaid.min.js" });
      const text = runMtl("graph", model, "--format", "mermaid");
      await page.locator("main").evaluate(async (main, text) => {
        main.innerHTML = (await Reflect.get(window, "mermaid").render("diagram", text)).svg;
      }, text);
      // Mermaid drops the space at a line break.
      const removeSpaces = (/** @type {string} */ text) => text.replaceAll(" ", "");
      assertContainsAll((await page.locator("main :is(text, span)").allTextContents()).map(removeSpaces), expected.map(removeSpaces));
    }));
}
