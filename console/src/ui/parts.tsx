// The small parts that views are made of.

import { type ComponentChildren, type VNode, createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";

import { size, t } from "../messages";
import { usePlace } from "../place";

type Children = { children?: ComponentChildren };

/** Whether a view lies within another, which has the page's heading. */
export const Nested = createContext(false);

export function Heading(
  props: { title: string; badge?: ComponentChildren; about?: string; up?: [string, string] } & Children,
): VNode {
  const { title, badge, about, up, children } = props;
  const client = usePlace().allowed.client_name;
  const isNested = useContext(Nested);
  const Level = isNested ? "h2" : "h1";
  useEffect(() => void (isNested || (document.title = `${title} · ${client}`)), [title, client]);
  return (
    <div class="heading">
      <div>
        {up && (
          <a class="up" href={up[1]}>
            ← {up[0]}
          </a>
        )}
        <div class="title">
          <Level>{title}</Level>
          {badge}
        </div>
        {about && <p class="hint">{about}</p>}
      </div>
      <div class="buttons">{children}</div>
    </div>
  );
}

export function Section(
  props: { title: string; about?: ComponentChildren; actions?: ComponentChildren; when?: boolean } & Children,
): VNode | null {
  return props.when === false ? null : (
    <section aria-label={props.title}>
      <div class="heading">
        <div>
          <h2>{props.title}</h2>
          {props.about && <p class="hint">{props.about}</p>}
        </div>
        <div class="buttons">{props.actions}</div>
      </div>
      {props.children}
    </section>
  );
}

export type Tab = [segment: string, label: string, isShown: boolean, view: () => ComponentChildren];

/** The first that is shown is the one for no segment. */
export function Tabs(props: { base: string; current?: string; label?: string; tabs: Tab[] }): VNode {
  const { base, current, label = t("ui.sections"), tabs } = props;
  const shown = tabs.filter(([, , isShown]) => isShown);
  const open = shown.find(([segment]) => segment === current) ?? shown[0];
  return (
    <>
      {shown.length > 1 && (
        <nav class="tabs" aria-label={label}>
          {shown.map(([segment, label]) => (
            <a href={`${base}/${segment}`} aria-current={segment === open?.[0] ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
      )}
      <div key={open?.[0]}>{open?.[3]()}</div>
    </>
  );
}

/** Those without a value are left out. */
export function Facts({ facts }: { facts: [string, ComponentChildren][] }): VNode {
  return (
    <dl>
      {facts.map(
        ([name, value]) =>
          Boolean(value) && (
            <div>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Copy({ text, label }: { text: string; label?: string }): VNode {
  const [isCopied, setCopied] = useState(false);
  // A page on plain HTTP has no clipboard; a click selects the text there too.
  const button = navigator.clipboard && (
    <button
      type="button"
      class="link"
      onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(true))}
      onBlur={() => setCopied(false)}
    >
      {isCopied ? t("ui.copied") : (label ?? t("ui.copy"))}
    </button>
  );
  return (
    <span class="copy">
      {!label && <code>{text}</code>} {button}
    </span>
  );
}

export function ShownOnce({ facts }: { facts: [string, string | null | undefined][] }): VNode {
  return (
    <>
      <p>{t("ui.shown_once")}</p>
      <Facts facts={facts.map(([name, text]) => [name, text && <Copy text={text} />])} />
    </>
  );
}

export function When({ time, isDay }: { time?: string | null; isDay?: boolean }): VNode | null {
  const style = { dateStyle: "medium", timeStyle: isDay ? undefined : "short" } as const;
  return time ? (
    <time dateTime={time} title={time}>
      {new Date(time).toLocaleString(document.documentElement.lang, style)}
    </time>
  ) : null;
}

export function Badge({ tone, children }: { tone?: "good" | "warn" | "bad" } & Children): VNode {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

export function Usage({ bytes, quota }: { bytes: number; quota: number }): VNode {
  const label = t("ui.usage", { used: size(bytes), quota: size(quota) });
  return (
    <p class="usage">
      <progress value={bytes} max={quota || 1} aria-label={label} /> {label}
    </p>
  );
}

/** Any JSON, as a line of text. */
export function plain(value: unknown): string {
  if (Array.isArray(value)) return value.map(plain).join(", ");
  if (typeof value !== "object" || value === null) return String(value ?? "");
  const parts = Object.entries(value).map(([name, it]) => [name, plain(it)]);
  return parts.flatMap(([name, it]) => (it ? `${name}: ${it}` : [])).join(", ");
}

export const clipped = (text: string, length = 90): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;
