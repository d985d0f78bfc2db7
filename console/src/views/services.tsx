// Lists and forms for a service that the console has never heard of, from the catalogue alone.
//
// Each noun is a tab. Its `list` is the table, what needs an `id` is on a record's page, and the rest are buttons.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

import { withQuery } from "../api";
import { announceChange, useLoad } from "../load";
import { inWords } from "../messages";
import { type Place, usePlace } from "../place";
import { go } from "../route";
import type { Page, Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { Editor, asPatch } from "../ui/editor";
import { Control, type Field } from "../ui/form";
import { check, choice, day, file, json, lines, number, text } from "../ui/inputs";
import { type Column, Paged, Table, usePages, useSearch } from "../ui/list";
import { Facts, Heading, Section, Tabs, When, clipped, plain } from "../ui/parts";
import { pick } from "../ui/picker";
import { Loaded } from "../ui/status";
import type { ViewProps } from "./console";
import { Named, type Operation, catalogue, users } from "./names";
import { Events } from "./trail";

const BUILT_IN = [
  "address",
  "authn",
  "authz",
  "bus",
  "client",
  "config",
  "event",
  "federation",
  "mail",
  "scim",
  "store",
  "user",
];
const MAX_COLUMNS = 6;

/** The contexts of those in which the user may call anything. */
export function addedServices({ allowed }: Place): string[] {
  return [...new Set(allowed.items.map((it) => it.address.split("/")[0]!))]
    .filter((it) => !BUILT_IN.includes(it))
    .toSorted();
}

const partOf = (operation: Operation, place: number): string => operation.address.split("/")[place]!;
const targetOf = (operation: Operation): string => `~/bus/${operation.address}`;
const needsId = (operation: Operation): boolean =>
  partOf(operation, 1) !== "create" && operation.fields.some((it) => it.name === "id" && it.required);

function fieldOf({ name, kind, list, required, choices, description }: Schemas["FieldDescription"]): Field {
  const single = {
    string: text(),
    integer: number({ step: 1 }),
    number: number(),
    boolean: check,
    object: json,
    any: json,
  }[kind];
  const many = kind === "string" ? lines() : json;
  const time = kind === "string" && /(^since|^until|_at)$/.test(name) && day(name === "since" ? 0 : 1);
  const input = list
    ? many
    : choices.length > 0
      ? choice([[undefined, ""], ...choices.map((it): [string, string] => [it, inWords(it)])])
      : /user[’']s id|id of (a|the) user/i.test(description ?? "")
        ? pick(users)
        : time || single;
  return { name, label: inWords(name), hint: description || undefined, required, input };
}

function fieldsOf(operation: Operation, ...without: string[]): Field[] {
  return operation.fields.filter((it) => !["limit", "cursor", ...without].includes(it.name) && !it.header).map(fieldOf);
}

function shown(value: unknown): ComponentChildren {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value !== "string")
    return plain(
      JSON.parse(JSON.stringify(value ?? null, (name, it) => (name === "id" || it === false ? undefined : it))),
    );
  return /^\d{4}-\d\d-\d\dT\d\d:/.test(value) ? <When time={value} /> : value && <Named id={value} />;
}

const Fields = ({ of }: { of: Values }): VNode => (
  <Facts facts={Object.entries(of).map(([name, value]) => [inWords(name), shown(value)])} />
);

function Call({ operation, id, after }: { operation: Operation; id?: string; after?: () => void }): VNode {
  const { api } = usePlace();
  const [verb, target] = [partOf(operation, 1), targetOf(operation)];
  const fields = [
    ...(operation.upload.length > 0 ? [{ name: "@file", label: "File", input: file, required: true }] : []),
    ...fieldsOf(operation, id ? "id" : ""),
  ];
  // A box that is not ticked means no.
  const initial = Object.fromEntries(
    operation.fields.filter((it) => it.kind === "boolean" && it.required).map((it) => [it.name, false]),
  );
  async function run({ "@file": upload, ...values }: Values) {
    const input = id ? { ...values, id } : values;
    if (upload) return api.upload(withQuery(target, input), upload, () => {}).finally(announceChange);
    if (operation.download) return api.download(target, partOf(operation, 2), input);
    return api.post(target, input).then((reply) => (after?.(), reply));
  }
  const result = (reply: unknown) =>
    !id &&
    reply !== undefined &&
    reply !== null && <Fields of={typeof reply === "object" && !Array.isArray(reply) ? reply : { reply }} />;
  const kind = ({ create: "primary", delete: "danger" } as const)[verb];
  return (
    <Action
      label={inWords(verb)}
      title={`${inWords(verb)} ${partOf(operation, 2)}`}
      warning={`${operation.summary}.`}
      {...{ fields, initial, kind, run, result }}
    />
  );
}

function Listing({ list, linkOf }: { list: Operation; linkOf?: (id: string) => string }): VNode {
  const { api } = usePlace();
  const [q, box] = useSearch();
  const filters = fieldsOf(list, "q");
  const [values, setValues] = useState<Values>({});
  const input = { ...values, q: q || undefined };
  const takes = (name: string) => list.fields.some((it) => it.name === name);
  const isComplete = filters.every((it) => !it.required || values[it.name] !== undefined);
  const pages = usePages<Values>(JSON.stringify(input), async (paging) => {
    const reply = isComplete
      ? (await api.ask<Page<Values> | Values[]>(targetOf(list), { ...input, ...(takes("cursor") && paging) })).value
      : [];
    return Array.isArray(reply) ? { items: reply } : reply;
  });
  function columnsOf(items: Values[]): Column<Values>[] {
    const isShort = (name: string) =>
      items.every((it) => typeof it[name] !== "object" || it[name] === null) && items.some((it) => it[name] !== null);
    const names = [...new Set(items.flatMap(Object.keys))].filter(isShort);
    const label = ["name", "title", "subject", "id"].find((it) => names.includes(it)) ?? names[0] ?? "id";
    const text = (it: Values) => clipped(plain(it[label] ?? it.id ?? it));
    const rest = names.filter((it) => it !== label && it !== "id").slice(0, MAX_COLUMNS - 1);
    return [
      [inWords(label), (it) => (linkOf && it.id ? <a href={linkOf(it.id)}>{text(it)}</a> : text(it))],
      ...rest.map((name): Column<Values> => [inWords(name), (it) => shown(it[name])]),
    ];
  }
  return (
    <>
      <div class="filters">
        {takes("q") && box}
        {filters.map((field) => (
          <Control
            field={{ ...field, hint: undefined }}
            value={values[field.name]}
            set={(value) => setValues({ ...values, [field.name]: value })}
          />
        ))}
      </div>
      <Paged pages={pages} empty={isComplete ? "There is none." : "Fill in the fields above."}>
        {(items) => <Table items={items} columns={columnsOf(items)} />}
      </Paged>
    </>
  );
}

function Record({ operations, id, back }: { operations: Operation[]; id: string; back: string }): VNode {
  const { api, may } = usePlace();
  const [get, update] = ["get", "update"].map((verb) => operations.find((it) => partOf(it, 1) === verb));
  const load = async () => (get ? api.ask<Values>(targetOf(get), { id }) : { value: { id } as Values });
  const others = operations.filter((it) => it !== get && (it !== update || !get));
  return (
    <Loaded from={useLoad(id, load)}>
      {({ value }) => (
        <>
          <Heading title={plain(value.name ?? value.title ?? value.subject ?? id)} up={["All", back]}>
            {others.map((it) => (
              <Call operation={it} id={id} after={partOf(it, 1) === "delete" ? () => go(back) : undefined} />
            ))}
          </Heading>
          <div class="record">
            <Fields of={value} />
          </div>
          {get && update && (
            <Section title="Change" about={`${update.summary}.`}>
              <Editor
                id={id}
                fields={fieldsOf(update, "id")}
                load={load}
                save={(changes, latest) =>
                  api.post(
                    targetOf(update),
                    update.route?.startsWith("PATCH")
                      ? { ...asPatch(changes, latest.value), id }
                      : {
                          ...Object.fromEntries(update.fields.map((it) => [it.name, latest.value[it.name]])),
                          ...changes,
                          id,
                        },
                    latest.etag,
                  )
                }
              />
            </Section>
          )}
          <Section title="History" when={may("event/list/event")}>
            <Events about={{ record_id: id }} />
          </Section>
        </>
      )}
    </Loaded>
  );
}

export function Service({ segments: [context = "", noun, id] }: ViewProps): VNode {
  const place = usePlace();
  const base = place.link(`service-${context}`);
  return (
    <Loaded from={useLoad(context, () => catalogue(place))}>
      {(all) => {
        const allowed = all.filter((it) => partOf(it, 0) === context && place.may(it.address));
        const of = (name?: string) => allowed.filter((it) => partOf(it, 2) === name);
        if (id && of(noun).some(needsId))
          return <Record key={id} operations={of(noun).filter(needsId)} id={id} back={`${base}/${noun}`} />;
        function tab(name: string) {
          const list = of(name).find((it) => partOf(it, 1) === "list" && !needsId(it));
          const linkOf = of(name).some(needsId)
            ? (id: string) => `${base}/${name}/${encodeURIComponent(id)}`
            : undefined;
          const buttons = of(name).filter((it) => it !== list && (!list || !needsId(it)));
          return (
            <Section
              title={list?.summary.split(". ")[0] ?? inWords(name)}
              actions={buttons.map((it) => (
                <Call operation={it} />
              ))}
            >
              {list && <Listing list={list} linkOf={linkOf} />}
            </Section>
          );
        }
        const nouns = [...new Set(allowed.map((it) => partOf(it, 2)))];
        return (
          <>
            <Heading title={inWords(context)} />
            <Tabs base={base} current={noun} tabs={nouns.map((name) => [name, inWords(name), true, () => tab(name)])} />
          </>
        );
      }}
    </Loaded>
  );
}
