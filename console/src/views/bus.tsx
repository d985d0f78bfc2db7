// The bus of the node that answers: its services, and the calls between them since the last look.

import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { path } from "../api";
import { useLoad } from "../load";
import { count } from "../messages";
import { usePlace } from "../place";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import { word } from "../ui/inputs";
import { List, Table } from "../ui/list";
import { Badge, Heading, Section } from "../ui/parts";
import { Loaded } from "../ui/status";

type Sample = Schemas["Operations"] & { time: number };

interface Node {
  id: string;
  workers: number;
  busy: number;
  queued: number;
  total: Schemas["Traffic"];
  perSecond: number;
  /** Of the calls since the last look or, without any, of all. */
  milliseconds?: number;
  isFailing: boolean;
  /** Each sender, with its calls a second. */
  senders: [string, number][];
}

const POLL_MILLISECONDS = 2000;

function nodesOf(now: Sample, last: Sample = now): Node[] {
  const rate = (after: number, before = 0) => (Math.max(after - before, 0) * 1000) / (now.time - last.time || 1);
  return now.traffic.map((total) => {
    const before = last.traffic.find((it) => it.context === total.context) ?? total;
    const sum = (field: "workers" | "busy" | "queued") =>
      now.services.reduce((all, it) => all + (it.context === total.context ? it[field] : 0), 0);
    const [calls, seconds] =
      total.calls > before.calls
        ? [total.calls - before.calls, total.seconds - before.seconds]
        : [total.calls, total.seconds];
    return {
      id: total.context,
      workers: sum("workers"),
      busy: sum("busy"),
      queued: sum("queued"),
      total,
      perSecond: rate(total.calls, before.calls),
      milliseconds: calls ? (seconds * 1000) / calls : undefined,
      isFailing: total.failed > before.failed,
      senders: Object.entries(total.senders).map(([name, sent]) => [name, rate(sent, before.senders[name])]),
    };
  });
}

const rounded = (number: number): string => count(Number(number.toPrecision(2)));

function Picture({ nodes }: { nodes: Node[] }): VNode {
  const ring = nodes.filter((node) => node.id !== "gateway");
  const places = new Map<string, [number, number]>([["gateway", [0, 0]]]);
  ring.forEach((node, at) =>
    places.set(node.id, [
      380 * Math.sin((2 * Math.PI * at) / ring.length),
      -200 * Math.cos((2 * Math.PI * at) / ring.length),
    ]),
  );
  const links = nodes.flatMap((node) =>
    node.senders.flatMap(([sender, rate]) =>
      places.has(sender) ? [{ from: places.get(sender)!, to: places.get(node.id)!, rate }] : [],
    ),
  );
  return (
    <div
      class="bus"
      tabIndex={0}
      role="img"
      aria-label="The services, and the calls between them. The table below has the figures."
    >
      <svg viewBox="-450 -235 900 470">
        {links.map(({ from: [x1, y1], to: [x2, y2], rate }) => (
          <path
            class={rate ? "live" : ""}
            stroke-width={1 + Math.log10(1 + rate * 3)}
            d={`M${x1} ${y1}Q${(x1 + x2) / 2 + (y2 - y1) / 8} ${(y1 + y2) / 2 - (x2 - x1) / 8} ${x2} ${y2}`}
          />
        ))}
        {[...places].map(([name, [x, y]]) => {
          const node = ring.find((it) => it.id === name);
          return (
            <g
              transform={`translate(${x} ${y})`}
              class={node?.isFailing || node?.queued ? "strained" : node?.perSecond ? "live" : ""}
            >
              <rect x="-52" y="-23" width="104" height="46" rx="10" />
              <text y="-3">{name}</text>
              <text y="14" class="rate">
                {!node
                  ? "HTTP"
                  : node.queued
                    ? `${node.queued} waiting`
                    : node.perSecond
                      ? `${rounded(node.perSecond)} a second`
                      : "idle"}
              </text>
            </g>
          );
        })}
      </svg>
    </div>
  );
}

function Outside(): VNode {
  const { api, may } = usePlace();
  const target = (context: string) => path`/v1/bus/services/${context}`;
  const when = may("bus/approve/service");
  return (
    <Section
      title="Outside services"
      about="Programs that join the bus over NATS."
      actions={
        <Action
          label="Approve one"
          when={when}
          fields={[{ name: "context", label: "Its context", input: word, required: true }]}
          run={({ context }) => api.put(target(context))}
        />
      }
    >
      <List<Schemas["OutsideService"]>
        target="/v1/bus/services"
        columns={[
          ["Context", (it) => it.context],
          ["Operations", (it) => it.operations.length],
        ]}
        actions={(it) => [
          <Action label="Approve again" when={when && it.needs_approval} run={() => api.put(target(it.context))} />,
          <Action
            label="Remove"
            kind="danger"
            when={may("bus/delete/service")}
            warning="It can no longer take or make calls."
            run={() => api.delete(target(it.context))}
          />,
        ]}
        empty="None is approved."
      />
    </Section>
  );
}

export function Bus(): VNode {
  const { api, may } = usePlace();
  const last = useRef<Sample>(undefined);
  const nodes = useLoad("bus", async () => {
    const now = { ...(await api.get<Schemas["Operations"]>("/v1/bus")), time: performance.now() };
    const found = nodesOf(now, last.current);
    last.current = now;
    return found;
  });
  useEffect(() => {
    const timer = setInterval(() => document.hidden || nodes.reload(), POLL_MILLISECONDS);
    return () => clearInterval(timer);
  }, []);
  return (
    <>
      <Heading title="Bus" about="The services of this node, and their calls as they happen." />
      <Loaded from={nodes}>
        {(all) => (
          <>
            <Picture nodes={all} />
            <Table
              items={all}
              columns={[
                ["Service", (it) => it.id],
                ["Calls a second", (it) => rounded(it.perSecond)],
                ["Mean time", (it) => (it.milliseconds === undefined ? "–" : `${rounded(it.milliseconds)} ms`)],
                ["Busy workers", (it) => `${it.busy} of ${it.workers}`],
                ["Waiting", (it) => it.queued],
                ["All calls", (it) => count(it.total.calls)],
                ["Refused", (it) => count(it.total.refused)],
                ["Failed", (it) => (it.total.failed ? <Badge tone="bad">{count(it.total.failed)}</Badge> : 0)],
              ]}
            />
          </>
        )}
      </Loaded>
      {may("bus/list/service") && <Outside />}
    </>
  );
}
