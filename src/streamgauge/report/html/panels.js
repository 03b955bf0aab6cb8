// One stream's panel: its lanes, its time axis, the cursor and the zoom. Along x, a unit is a bucket.

const NARROWEST = 8; // Buckets in view.
const TICK_ROOM = 80; // Pixels between two labels of the time axis.
const LANE_SHARE = 0.72; // Of the page's width. Measuring a panel out of sight would lay it out.
const REACH = { mouse: 5, pen: 8, touch: 14 }; // Pixels from which the cursor snaps to a mark.
const DRAG = 8; // Pixels that make a click a selection.
const ALARMS = { 1: "true alarm", 0: "false alarm", "-1": "alarm" };
const KEYS = { "+": "in", "=": "in", "-": "out", 0: "all", Escape: "all" };

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Each bucket's lowest and highest number, from the levels that engine/sinks/trace.py writes.
class Envelope {
  constructor({ bottom, top, low, high }, topLevel) {
    const levels = (text) => {
      const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
      return Array.from({ length: bytes.length / 2 }, (_, i) => bytes[2 * i] + 256 * bytes[2 * i + 1]);
    };
    [this.low, this.high] = [levels(low), levels(high ?? low)];
    [this.bottom, this.top, this.topLevel] = [bottom, top, topLevel];
    this.step = top / topLevel - bottom / topLevel;
  }

  has(bucket) {
    return this.low[bucket] <= this.topLevel + 1;
  }

  value(level) {
    const share = level / this.topLevel;
    return level > this.topLevel ? Infinity : this.bottom * (1 - share) + this.top * share;
  }

  read(bucket) {
    if (!this.has(bucket)) return "none";
    const ends = [this.low, this.high].map((levels) => roughly(this.value(levels[bucket]), this.step));
    return `≈ ${[...new Set(ends)].join(" to ")}`;
  }

  // A line that visits both extremes of each bucket and breaks at an empty one, and its range.
  draw(from, to) {
    const finite = [this.low, this.high].flatMap((l) => l.slice(from, to)).filter((l) => l <= this.topLevel);
    const [least, most] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
    const y = (level) => (level > most ? 0 : (100 - (100 * (level - least)) / (most - least || 1)).toFixed(1));
    let [path, pen] = ["", null];
    for (let bucket = from; bucket < to; bucket++) {
      if (!this.has(bucket)) {
        pen = null;
        continue;
      }
      let [near, far] = [this.low[bucket], this.high[bucket]];
      if (pen !== null && Math.abs(far - pen) < Math.abs(near - pen)) [near, far] = [far, near];
      path += `${pen === null ? "M" : "L"}${bucket}.5 ${y(near)}V${y(far)}`;
      pen = far;
    }
    const ends = finite.length ? [most, least].map((level) => this.value(level)) : [];
    const step = Math.max(this.step, ends[0] / 1000 - ends[1] / 1000 || 0);
    return { path, ends: ends.map((end) => roughly(end, step, "compact")) };
  }
}

// One detector's counts and strongest alarms, by bucket.
class Marks {
  constructor({ marks, peaks, width }, buckets) {
    for (const [name, counts] of Object.entries(marks)) {
      this[name] = new Array(buckets).fill(0);
      marks.bucket.forEach((bucket, i) => (this[name][bucket] = counts[i] ?? 0));
    }
    this.peaks = new Map(
      peaks.row.map((row, i) => [
        Math.floor(row / width),
        { row, label: peaks.label[i], time: peaks.time[i], score: peaks.score[i], values: peaks.values.map((v) => v[i]) },
      ]),
    );
  }

  anomalies(bucket) {
    return this.tp[bucket] + this.fn[bucket] + this.unscored_anomalies[bucket];
  }

  alarms(bucket) {
    return this.tp[bucket] + this.fp[bucket] + this.unscored_alarms[bucket];
  }

  runningF1(from, to) {
    let [hits, errors, path] = [0, 0, ""];
    for (let bucket = 0; bucket < to; bucket++) {
      hits += 2 * this.tp[bucket];
      errors += this.fp[bucket] + this.fn[bucket];
      const y = 100 - (100 * hits) / (hits + errors || 1);
      if (bucket >= from) path += `${path ? "L" : "M"}${bucket}.5 ${y.toFixed(1)}`;
    }
    return path;
  }
}

class Panel {
  constructor(article, { top }, scored, pageWidth) {
    const lanes = JSON.parse(article.dataset.lanes);
    const [[first]] = lanes;
    Object.assign(this, { article, scored, pageWidth, rows: first.rows, width: first.width, cursor: null });
    this.buckets = Math.max(1, Math.ceil(first.rows / first.width));
    this.unscored = (first.scored_from ?? 0) / first.width;
    this.area = article.querySelector(".lanes");
    this.times = this.timesFrom(first.times);
    this.dates = this.times.some(isDate) && this.times.every((time) => time === null || isDate(time));

    const envelopes = [...first.values, ...lanes.map(([trace]) => trace.scores)];
    this.lanes = [...article.querySelectorAll(".lane")].map((box, i) => ({
      box,
      name: box.querySelector(".name").textContent,
      svg: box.querySelector("svg"),
      envelope: envelopes[i] && new Envelope(envelopes[i], Number(top)),
    }));
    this.inputs = this.lanes.slice(0, first.values.length);
    this.detectors = this.lanes.slice(first.values.length);
    lanes.forEach(([trace, tickets], i) => {
      this.detectors[i].marks = new Marks(trace, this.buckets);
      tickets.forEach((ticket) => this.markUnseen(this.detectors[i].marks, ticket));
    });
    this.show(0, this.buckets);
    this.listen();
  }

  timesFrom(bends) {
    const times = [];
    bends.forEach(([bucket, time], i) => {
      const [before, earlier] = bends[i - 1] ?? [bucket - 1];
      for (let b = before + 1; b < bucket; b++) times.push(earlier + ((time - earlier) * (b - before)) / (bucket - before));
      times.push(time);
    });
    return times;
  }

  // A missed incident during which the stream has no labelled row.
  markUnseen(marks, [start, end]) {
    if (!this.times.length) return;
    const [from, to] = [start, end].map((t) => Math.max(0, this.times.findLastIndex((time) => time !== null && time <= t)));
    for (let bucket = from; bucket <= to; bucket++) if (marks.anomalies(bucket)) return;
    marks.missed[from] += 1;
  }

  label(figures) {
    this.detectors.forEach(({ box, marks }, i) => {
      const missed = sum(marks.missed);
      const counts = `${whole(sum(marks.tp))} true, ${whole(sum(marks.fp))} false${missed ? `, ${whole(missed)} missed` : ""}`;
      box.querySelector(".counts").textContent = this.scored ? `${figures[i]} · ${counts}` : figures[i];
    });
  }

  // Draw `count` buckets from `start`, each lane on the scale of what is in view.
  show(start, count) {
    count = clamp(Math.round(count), Math.min(NARROWEST, this.buckets), this.buckets);
    const from = (this.from = clamp(Math.round(start), 0, this.buckets - count));
    const to = (this.to = from + count);
    const each = (test, shape) => Array.from({ length: count }, (_, i) => (test(from + i) ? shape(from + i) : "")).join("");
    const bars = (test, y, height) => each(test, (bucket) => `M${bucket} ${y}h1v${height}h-1z`);
    const path = (kind, d, transform = "") => `<path class="${kind}" transform="${transform}" d="${d}"/>`;
    const tuning = clamp(this.unscored, from, to) - from;
    const backdrop =
      (tuning ? path("tuning", `M${from} 0h${tuning}v100H${from}z`) : "") +
      path("spans", bars((bucket) => this.detectors[0].marks.anomalies(bucket), 0, 100));

    for (const { box, svg, envelope, marks } of this.lanes) {
      const line = envelope?.draw(from, to) ?? { path: "", ends: [] };
      let drawing = path("series", line.path, "matrix(1 0 0 .9 0 5)");
      if (marks) {
        const below = "matrix(1 0 0 .66 0 31)";
        drawing =
          path("score", line.path, below) +
          (this.scored ? path("running", marks.runningF1(from, to), below) : "") +
          path("unscored", bars((bucket) => marks.unscored_alarms[bucket], 3, 21)) +
          path("tp", bars((bucket) => marks.tp[bucket], 3, 9)) +
          path("fp", bars((bucket) => marks.fp[bucket], 15, 9)) +
          ["missed", "hole"].map((kind) => path(kind, each((b) => marks.missed[b], (b) => `M${b}.5 10h0`))).join("");
      }
      svg.setAttribute("viewBox", `${from} 0 ${count} 100`);
      svg.innerHTML = backdrop + drawing + path("selection", "") + path("cursor", ""); // Numbers only.
      box.querySelector(".extent").replaceChildren(...line.ends.map((end) => element("span", end)));
    }
    this.drawTicks();
    this.point(this.cursor);
  }

  // Rows are evenly spaced, so a gap in time makes ticks crowd. Those that would overlap are left out.
  drawTicks() {
    const { from, to } = this;
    const timed = this.times.slice(from, to).some((time) => time !== null);
    const points = Array.from({ length: to - from }, (_, i) => [from + i, timed ? this.times[from + i] : (from + i) * this.width + 1]);
    const known = points.filter(([, time]) => time !== null);
    const values = known.map(([, time]) => time);
    const room = Math.max(4, Math.floor((this.pageWidth * LANE_SHARE) / TICK_ROOM));
    let before = -Infinity;
    const labels = roundTimes(Math.min(...values), Math.max(...values), room, timed && this.dates).flatMap(([time, text]) => {
      const i = known.findIndex(([, t]) => t >= time);
      if (i < 0) return [];
      const [[a, early], [b, late]] = [known[Math.max(i - 1, 0)], known[i]];
      const x = b - (late > early ? ((b - a) * (late - time)) / (late - early) : 0) + 0.5 / this.width;
      const share = (x - from) / (to - from);
      if (share - before < 0.9 / room) return [];
      before = share;
      const label = element("span", text);
      label.style.setProperty("--share", share);
      return [label];
    });
    const unit = element("small", !timed ? "event" : this.dates ? "UTC" : "time");
    this.area.querySelector(".time").replaceChildren(unit, ...labels);
  }

  point(bucket) {
    this.cursor = bucket;
    const seen = bucket !== null && bucket >= this.from && bucket < this.to;
    this.lanes.forEach((lane, i) => {
      lane.svg.querySelector(".cursor").setAttribute("d", seen ? `M${bucket}.5 0v100` : "");
      lane.box.querySelector("output").value = seen ? this.read(lane, bucket, i === 0) : "";
    });
  }

  when(time, first, last) {
    const rows = first < last ? `events ${whole(first)} to ${whole(last)}` : `event ${whole(first)}`;
    return time === null || time === undefined ? rows : `${first < last ? "from " : ""}${moment(time)} (${rows})`;
  }

  read({ name, envelope, marks }, bucket, dated) {
    const peak = marks?.peaks.get(bucket);
    const parts = [];
    if (peak) {
      const values = peak.values.map((value, i) => `${this.inputs[i].name} ${number(value)}`);
      const when = this.when(peak.time, peak.row + 1, peak.row + 1);
      parts.push([`${ALARMS[peak.label]} at ${when}`, ...values, `score ${number(peak.score)}`].join(", "));
      if (marks.alarms(bucket) > 1) parts.push(`strongest of ${whole(marks.alarms(bucket))}`);
    } else {
      const last = Math.min((bucket + 1) * this.width, this.rows);
      if (dated) parts.push(this.when(this.times[bucket], bucket * this.width + 1, last));
      parts.push(`${marks ? "score" : name} ${envelope?.read(bucket) ?? "none"}`);
    }
    if (marks?.missed[bucket]) parts.push("a missed incident starts");
    return parts.join(" · ");
  }

  // The buckets where any of these lanes has an alarm or a missed incident.
  stops(lanes) {
    const marked = (bucket) => lanes.some(({ marks }) => marks.peaks.has(bucket) || marks.missed[bucket]);
    return Array.from({ length: this.buckets }, (_, bucket) => bucket).filter(marked);
  }

  moveTo(bucket) {
    if (bucket === undefined) return;
    const count = this.to - this.from;
    this.point(clamp(bucket, 0, this.buckets - 1));
    if (this.cursor < this.from || this.cursor >= this.to) this.show(this.cursor - count / 2, count);
  }

  act(action) {
    const count = this.to - this.from;
    const centre = this.cursor ?? this.from + count / 2;
    if (action === "in") this.show(centre - count / 4, count / 2);
    if (action === "out") this.show(centre - count, count * 2);
    if (action === "all") this.show(0, this.buckets);
    if (action === "next") this.moveTo(this.stops(this.detectors).find((b) => b > (this.cursor ?? this.from - 1)));
    if (action === "previous") this.moveTo(this.stops(this.detectors).findLast((b) => b < (this.cursor ?? this.to)));
  }

  // Where a pointer is, in buckets, and how many pixels a bucket has.
  locate({ clientX }) {
    const box = this.lanes[0].svg.getBoundingClientRect();
    const scale = box.width / (this.to - this.from);
    return [clamp(this.from + (clientX - box.left) / scale, this.from, this.to - 0.01), scale];
  }

  follow(event) {
    const [x, scale] = this.locate(event);
    const own = this.detectors.filter(({ box }) => box.contains(event.target));
    const distance = (bucket) => Math.abs(bucket + 0.5 - x) * scale;
    const near = this.stops(own.length ? own : this.detectors)
      .filter((bucket) => bucket >= this.from && bucket < this.to && distance(bucket) <= REACH[event.pointerType])
      .sort((a, b) => distance(a) - distance(b));
    this.point(near[0] ?? Math.floor(x));
  }

  listen() {
    const on = (type, handle) => this.area.addEventListener(type, handle);
    const select = (d) => this.lanes.forEach(({ svg }) => svg.querySelector(".selection").setAttribute("d", d));
    let anchor = null;
    on("pointerdown", (event) => {
      this.follow(event);
      if (event.pointerType !== "mouse" || event.button || !event.target.closest("svg")) return;
      [anchor] = this.locate(event);
      this.area.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (anchor !== null) select(`M${anchor} 0H${this.locate(event)[0]}v100H${anchor}z`);
      else if (event.target.closest("svg")) this.follow(event);
    });
    on("pointerup", (event) => {
      const [x, scale] = this.locate(event);
      const count = Math.abs(x - (anchor ?? x));
      select("");
      if (count * scale > DRAG) this.show(Math.min(x, anchor), count);
      anchor = null;
    });
    on("dblclick", () => this.act("all"));
    on("keydown", (event) => {
      const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const end = { Home: 0, End: this.buckets - 1 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (way && event.shiftKey) this.act(way > 0 ? "next" : "previous");
      else if (way) this.moveTo(this.cursor === null ? this.from : this.cursor + way);
      else if (end !== undefined) this.moveTo(end);
      else if (event.key in KEYS) this.act(KEYS[event.key]);
      else return;
      event.preventDefault();
    });
    for (const button of this.article.querySelectorAll("[data-action]")) {
      button.addEventListener("click", () => this.act(button.dataset.action));
    }
  }
}
