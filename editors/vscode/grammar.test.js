// Runs the TextMate grammar in the engine that VS Code uses.
const assert = require("node:assert");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const oniguruma = require("vscode-oniguruma");
const { Registry, INITIAL } = require("vscode-textmate");

const read = (name) => fs.readFileSync(path.join(__dirname, "../..", name), "utf8");
const wasm = fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm"));
const grammar = new Registry({
  onigLib: oniguruma.loadWASM(wasm).then(() => oniguruma),
  loadGrammar: async () => JSON.parse(read("grammar/swarm.tmLanguage.json")),
}).loadGrammar("source.swarm");

async function scopes(text) {
  const found = new Map();
  let state = INITIAL;
  for (const line of text.split("\n")) {
    const { tokens, ruleStack } = (await grammar).tokenizeLine(line, state);
    for (const t of tokens) found.set(line.slice(t.startIndex, t.endIndex), t.scopes.at(-1));
    state = ruleStack;
  }
  return found;
}

// The Pygments lexer is held to the same cases.
for (const [source, word, kind] of JSON.parse(read("tests/toolchain/colours.json"))) {
  test(`${word} is a ${kind} in ${JSON.stringify(source)}`, async () => {
    const prefixes = { keyword: /^(keyword|storage)/, name: /^(variable|entity)/, type: /^support/ };
    assert.match((await scopes(source)).get(word), prefixes[kind] ?? new RegExp(`^${kind}`));
  });
}

test("nothing is left open at the end of a library file", async () => {
  const names = fs.readdirSync(path.join(__dirname, "../../stdlib"));
  for (const name of names.filter((name) => name.endsWith(".swarm"))) {
    assert.match((await scopes(read(`stdlib/${name}`) + "# end")).get("# end"), /^comment/, name);
  }
});
