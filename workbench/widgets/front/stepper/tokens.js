// Splitting a line of code into tokens to colour.

const IR = new RegExp(
  [
    /(?<string>"(?:[^"\\]|\\.)*")/,
    /(?<comment>\/\/.*)/,
    /(?<value>%[\w$.-]+(?:#\d+)?)/,
    /(?<type>(?:tensor|vector|![\w.]+)<|![\w.]+|\b(?:[su]?i\d+|b?f\d+\w*|index)\b)/,
    /(?<alias>#[\w.]+)/,
    /(?<symbol>[@^][\w$.]+)/,
    /(?<number>-?\b\d[\w.]*(?:[+-]\d+)?)/,
    /(?<word>[A-Za-z_][\w.-]*)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

const KEYWORDS = "and|as|assert|def|elif|else|for|from|if|in|is|lambda|not|or|raise|return|while|with|yield";
const PYTHON = new RegExp(
  `(?<string>f?"[^"]*"|f?'[^']*')|(?<comment>#.*)|(?<op>\\b(?:${KEYWORDS})\\b)|(?<symbol>@[\\w.]+)|(?<number>\\b\\d[\\w.]*)|\\w+`,
  "g",
);
const MACHINE =
  /(?<string>"[^"]*")|(?<comment>(?:\/\/|; |# ).*)|(?<value>%[\w.]+)|(?<op>(?<=^\s+|= )[a-z][\w.:]*)|(?<number>\b\d\w*)|\w+/g;

/** Tokens are {kind, text}; the text between them has no kind. */
export function tokenize(line, language = "ir") {
  const pattern = { ir: IR, python: PYTHON }[language] ?? MACHINE;
  const tokens = [];
  let at = (pattern.lastIndex = 0);
  let named = false;
  for (let match; (match = pattern.exec(line));) {
    let kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    if (kind === "type" && match[0].endsWith("<")) pattern.lastIndex = closing(line, pattern.lastIndex);
    if (kind === "word" && !named) [kind, named] = ["op", true];
    if (match.index > at) tokens.push({ text: line.slice(at, match.index) });
    tokens.push({ kind, text: line.slice(match.index, (at = pattern.lastIndex)) });
  }
  if (at < line.length) tokens.push({ text: line.slice(at) });
  return tokens;
}

function closing(line, at) {
  for (let depth = 1; depth > 0 && at < line.length; at++) {
    if (line[at] === "<") depth++;
    else if (line[at] === ">" && line[at - 1] !== "-") depth--;
  }
  return at;
}

/** `tensor<64x!tt.ptr<f32>, #ttg.slice<{dim = 1, parent = #mma}>>` as ["64×ptr<f32>", "slice<1, #mma>"]. */
export function foldType(text) {
  const match = /^(?:tensor|!ttg\.(memdesc))<((?:\d+x)*)(.*?)(?:, (#.*))?>$/.exec(text);
  if (!match) return [text.replace(/^!(?:tt|ttg|llvm)\./, "").replace(/^(struct<).{30,}/, "$1…>"), ""];
  const [, memdesc, shape, element, rest = ""] = match;
  const body = `${memdesc ? "mem " : ""}${shape.replaceAll("x", "×")}${element.replace("!tt.", "")}`;
  return [body, foldEncoding(memdesc ? rest.replace(/, #[\w.]+(, mutable)?(, [\dx]+)?$/, "") : rest)];
}

export function foldEncoding(text) {
  const short = text.replace("#gluon.auto_encoding", "auto").replace(/#\w+\.|[{}]|\w+ = /g, "");
  return short.length > 28 ? short.replace(/<.*/, "<…>") : short;
}
