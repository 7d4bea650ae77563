// Layered layout of the nodes round a selection, which sit in nested boxes. Graphviz places whole graphs, but
// a page has no Python to ask about each part that a reader may choose.
//
// Each box is laid out by itself, innermost first, and is then one large item of the box around it. An edge
// that skips a layer or crosses a box's border is given waypoints, so that it never runs through a node.

const GAP = { x: 14, y: 26, waypoint: 7 };
const PADDING = { side: 12, top: 26, bottom: 12 };
const SWEEPS = 6;

function makeItem(fields) {
  return { width: 0, height: 0, rank: 0, x: 0, y: 0, above: [], below: [], ...fields };
}

/**
 * Nodes are {id, box, order, width, height}, boxes {id, box, width} and edges {from, to}. `order` is the
 * order in the program: an edge against it points upwards. Returns the size, with `x` and `y` set on nodes
 * and boxes and `points` on edges.
 */
export function arrange({ nodes, boxes, edges }) {
  const root = makeItem({ items: [], links: [], ports: new Map() });
  const levels = new Map(
    boxes.map((box) => [
      box.id,
      makeItem({ shape: box, order: Infinity, items: [], links: [], ports: new Map() }),
    ]),
  );
  const items = new Map(nodes.map((node) => [node.id, makeItem({ ...node, shape: node })]));
  for (const item of [...levels.values(), ...items.values()]) {
    item.level = levels.get(item.shape.box) ?? root;
    item.level.items.push(item);
  }
  for (const item of items.values()) {
    for (const level of lineage(item)) level.order = Math.min(level.order, item.order);
  }
  const routes = edges.map((edge) => route(items.get(edge.from), items.get(edge.to)));
  const outermostFirst = [root];
  for (const level of outermostFirst) outermostFirst.push(...level.items.filter((item) => item.items));
  for (const level of outermostFirst.toReversed()) arrangeLevel(level);
  for (const level of outermostFirst) {
    for (const item of level.items) {
      item.left = (level.left ?? 0) + item.x - item.width / 2;
      item.top = (level.top ?? 0) + item.y;
      const { left: x, top: y, width, height } = item;
      if (item.shape) Object.assign(item.shape, { x, y, width, height });
    }
  }
  edges.forEach((edge, at) => Object.assign(edge, trace(routes[at])));
  return { width: root.width, height: root.height };
}

function lineage(item) {
  const found = [];
  for (; item.level; item = item.level) found.push(item);
  return found;
}

/** The links, one a level, by which an edge leaves its boxes, crosses their common box and enters others. */
function route(from, to) {
  if (from === to) return { loop: from };
  let [out, into] = [lineage(from), lineage(to)];
  while (out.at(-1) === into.at(-1)) [out, into] = [out.slice(0, -1), into.slice(0, -1)];
  const upwards = out.at(-1).order > into.at(-1).order;
  if (upwards) [out, into] = [into, out];
  // Edges from one value share their waypoints, and part only where they must.
  const bundle = `${out[0].id}${upwards ? `>${into[0].id}` : ""}`;
  const links = [];
  const join = (start, end) => {
    const link = { start, end, bundle, waypoints: [] };
    start.item.level.links.push(link);
    links.push(link);
  };
  let start = { item: out[0] };
  for (const level of out.slice(1)) {
    const exit = port(level, "bottom", bundle);
    join(start, { item: exit });
    start = { item: level, port: exit };
  }
  for (const level of into.slice(1).reverse()) {
    const entry = port(level, "top", bundle);
    join(start, { item: level, port: entry });
    start = { item: entry };
  }
  join(start, { item: into[0] });
  return { links, upwards };
}

function port(level, side, bundle) {
  const key = `${side} ${bundle}`;
  if (!level.ports.has(key)) {
    level.ports.set(key, makeItem({ level, side, order: side === "top" ? -Infinity : Infinity }));
    level.items.push(level.ports.get(key));
  }
  return level.ports.get(key);
}

function arrangeLevel(level) {
  const layers = layer(level);
  for (const row of layers)
    spread(
      row,
      row.map(() => 0),
    );
  for (let sweep = 0; sweep < 2 * SWEEPS; sweep++) {
    const downwards = sweep % 2 === 0;
    for (const row of downwards ? layers : layers.toReversed()) {
      const untangling = sweep < SWEEPS;
      for (const item of row) {
        const near = untangling ? item[downwards ? "above" : "below"] : [...item.above, ...item.below];
        item.wish = near.length ? mean(near.map((pull) => pull.item.x + pull.offset)) : item.x;
      }
      if (untangling) row.sort((a, b) => a.wish - b.wish);
      spread(
        row,
        row.map((item) => item.wish),
      );
    }
  }
  measure(level, layers);
}

/** Give each item a layer, and each link a waypoint in every layer that it passes. */
function layer(level) {
  const { items, links } = level;
  items.sort((a, b) => (a.order === b.order ? 0 : a.order - b.order));
  const leaving = Map.groupBy(links, (link) => link.start.item);
  const arriving = Map.groupBy(links, (link) => link.end.item);
  const first = items.some((item) => item.side === "top") ? 1 : 0;
  for (const item of items) {
    const before = (arriving.get(item) ?? []).map((link) => link.start.item.rank + 1);
    item.rank = item.side === "top" ? 0 : Math.max(first, ...before);
  }
  const last = Math.max(0, ...items.filter((item) => !item.side).map((item) => item.rank));
  for (const item of items.toReversed()) {
    const after = leaving.get(item) ?? [];
    if (item.side === "bottom") item.rank = last + 1;
    else if (!item.side && after.length > (arriving.get(item)?.length ?? 0)) {
      item.rank = Math.min(...after.map((link) => link.end.item.rank)) - 1;
    }
  }
  const waypoints = new Map();
  for (const link of links) {
    let previous = link.start;
    for (let rank = link.start.item.rank + 1; rank < link.end.item.rank; rank++) {
      const key = `${rank} ${link.bundle}`;
      if (!waypoints.has(key)) waypoints.set(key, makeItem({ level, rank }));
      link.waypoints.push(waypoints.get(key));
      attract(previous, (previous = { item: waypoints.get(key) }));
    }
    attract(previous, link.end);
  }
  items.push(...waypoints.values());
  return [...Map.groupBy(items, (item) => item.rank)].sort(([a], [b]) => a - b).map(([, row]) => row);
}

function attract(upper, lower) {
  const shift = ({ item, port }) => (port ? port.x - item.width / 2 : 0);
  const offset = shift(upper) - shift(lower);
  lower.item.above.push({ item: upper.item, offset });
  upper.item.below.push({ item: lower.item, offset: -offset });
}

/** Put a row's items as near their wishes as they can be, in order and apart: isotonic regression. */
function spread(row, wishes) {
  const runs = [];
  let packed = 0;
  row.forEach((item, at) => {
    const previous = row[at - 1];
    if (previous) {
      packed += (previous.width + item.width) / 2 + (previous.width || item.width ? GAP.x : GAP.waypoint);
    }
    item.x = packed;
    let run = { total: wishes[at] - packed, members: [item] };
    const shift = ({ total, members }) => total / members.length;
    while (runs.length && shift(runs.at(-1)) > shift(run)) {
      const left = runs.pop();
      run = { total: left.total + run.total, members: [...left.members, ...run.members] };
    }
    runs.push(run);
  });
  for (const { total, members } of runs) {
    for (const item of members) item.x += total / members.length;
  }
}

function measure(level, layers) {
  const left = Math.min(...level.items.map((item) => item.x - item.width / 2));
  const right = Math.max(...level.items.map((item) => item.x + item.width / 2));
  const inner = level.items.length ? right - left : 0;
  level.width = Math.max(inner + 2 * PADDING.side, level.shape?.width ?? 0);
  let y = level.shape ? PADDING.top : PADDING.bottom;
  for (const row of layers) {
    const height = Math.max(...row.map((item) => item.height));
    if (row[0].side === "top") y -= GAP.y / 2;
    if (row[0].side === "bottom") y -= PADDING.bottom / 2;
    for (const item of row) {
      Object.assign(item, { x: item.x - left + (level.width - inner) / 2, y, layer: [y, y + height] });
    }
    y += height + GAP.y;
  }
  level.height = y - GAP.y + (layers.at(-1)?.[0].side ? 0 : PADDING.bottom);
}

function trace({ loop, links, upwards }) {
  if (loop) return { points: [[loop.left + loop.width, loop.top + loop.height / 2]], upwards: false };
  const points = [];
  // An edge that points upwards keeps to one side, clear of the edge that goes down between the same nodes.
  const centre = (item) => item.left + item.width / 2 + (upwards ? item.width / 3 : 0);
  const layerEdge = (item, side) => (item.level.top ?? 0) + item.layer[side];
  for (const { start, end, waypoints } of links) {
    const x = centre(start.port ?? start.item);
    if (!start.port) points.push([x, start.item.top + start.item.height]);
    points.push([x, layerEdge(start.item, 1)]);
    for (const item of waypoints)
      points.push([item.left, layerEdge(item, 0)], [item.left, layerEdge(item, 1)]);
    points.push([centre(end.port ?? end.item), end.item.top]);
  }
  return { points, upwards };
}

function mean(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
}
