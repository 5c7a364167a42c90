// Sums up a profile's minor fragments and operators for the parts of its page.

import { two } from "./format.js";

const known = (values) => values.filter((value) => value != null);

/** Undefined if no value was measured. */
export function sum(values) {
  const some = known(values);
  return some.length > 0 ? some.reduce((a, b) => a + b) : undefined;
}

/** The least, the mean and the greatest. */
export function spread(values) {
  const some = known(values);
  return some.length > 0 ? [Math.min(...some), sum(some) / some.length, Math.max(...some)] : [];
}

/** Steps of the golden angle keep neighbouring fragments apart. */
export const tint = (major) => ({ "--hue": (260 + major * 137.5) % 360 });

export const metric = (operator, name) => operator.metric.find((one) => one.name === name)?.longValue;

const busy = (operator) => sum([operator.setupNanos, operator.processNanos]);

/**
 * `fragments` are the major ones, each with its `minors`. `operators` are in the order of their
 * numbers, each with its `parts` in the minor fragments and its `node` in the plan, if it has one.
 */
export function figures({ fragmentProfile, planNodes }) {
  const operators = new Map();
  const operatorOf = (major, id, name) => {
    const key = `${two(major)}-${two(id)}`;
    if (!operators.has(key)) operators.set(key, { key, major, id, name, parts: [] });
    return operators.get(key);
  };
  const nodes = planNodes.map((node) => Object.assign(operatorOf(node.majorFragmentId, node.operatorId, node.name), { node }));
  const fragments = fragmentProfile.map(({ majorFragmentId: major, minorFragmentProfile }) => {
    const minors = minorFragmentProfile.map((minor) => {
      const [prefix, host] = [`${two(major)}-${two(minor.minorFragmentId)}`, minor.endpoint.address];
      const parts = minor.operatorProfile;
      for (const part of parts) {
        const label = `${prefix}-${two(part.operatorId)}`;
        operatorOf(major, part.operatorId, part.operatorTypeName).parts.push({ ...part, label, host });
      }
      return {
        ...minor,
        major,
        host,
        label: `${prefix}-xx`,
        busy: sum(parts.map(busy)),
        wait: sum(parts.map((part) => part.waitNanos)),
        mostRows: Math.max(...parts.map((part) => sum(part.inputProfile.map((input) => input.records)) ?? 0)),
        output: parts[0].outputProfile,
      };
    });
    return { major, minors, busy: sum(minors.map((minor) => minor.busy)) };
  });
  const total = sum(fragments.map((fragment) => fragment.busy));
  for (const one of [...fragments, ...operators.values()]) {
    one.busy ??= sum((one.parts ?? []).map(busy));
    one.share = one.busy == null ? undefined : one.busy / total;
  }
  const byNumber = (a, b) => a.major - b.major || a.id - b.id;
  return { fragments, nodes, total, operators: [...operators.values()].sort(byNumber) };
}
