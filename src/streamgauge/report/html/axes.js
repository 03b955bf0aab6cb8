// How numbers and times are written, and where a time axis has its ticks.

const DAY = 86400;
// Times in this range are taken for dates, from 1973 on, and any others for plain numbers.
const [FIRST_DATE, LAST_DATE] = [1e8, 2.5e11];
const CLOCK_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200];

const isDate = (time) => time >= FIRST_DATE && time < LAST_DATE;
const whole = (count) => count.toLocaleString("en");

function number(value, digits = 7) {
  if (value === null) return "none";
  const size = Math.abs(value);
  if (size >= Number.MAX_VALUE) return "∞";
  if (size >= 1e15 || (size && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  const kept = Math.max(digits, Math.floor(Math.log10(size)) + 1);
  return (value || 0).toLocaleString("en", { maximumSignificantDigits: kept });
}

// A number that is known only to within `step`. In "compact" notation, 1,500,000 is 1.5M.
function roughly(value, step, notation = "standard") {
  const size = Math.abs(value);
  const digits = step ? Math.min(Math.floor(Math.log10(size)) - Math.ceil(Math.log10(step)) + 1, 15) : 7;
  if (digits < 1) return "0";
  if (size < 1e4 || size >= 1e15) return number(value, digits);
  return value.toLocaleString("en", { notation, maximumSignificantDigits: digits });
}

function moment(time) {
  if (!isDate(time)) return number(time, 12);
  return new Date(Math.round(time * 1000)).toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
}

// The smallest round step that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((k) => k * power).find((step) => step >= least);
}

// Up to `most` round times from `first` to `last`, each with its label.
function roundTimes(first, last, most, dates) {
  const least = (last - first) / most;
  if (!(least > 0)) return [[first, dates ? moment(first) : number(first, 12)]];
  let step = roundStep(least);
  if (dates && least > 1) step = CLOCK_STEPS.find((s) => s >= least) ?? DAY * roundStep(Math.max(1, least / DAY));
  const ticks = [];
  for (let i = Math.ceil(first / step); i * step <= last && ticks.length <= most; i++) {
    const time = i * step;
    if (!dates) {
      ticks.push([time, number(time, 12)]);
      continue;
    }
    const [date, clock] = moment(time).split(" ");
    const short = step < 60 ? clock : clock.slice(0, 5);
    const newDay = !ticks.length || !moment(ticks.at(-1)[0]).startsWith(date);
    ticks.push([time, step >= DAY ? date : newDay ? `${short}\n${date}` : short]);
  }
  return ticks;
}
