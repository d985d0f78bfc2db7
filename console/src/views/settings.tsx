// Settings, in a client or as the server's defaults.

import type { VNode } from "preact";

import { type Versioned, path } from "../api";
import { useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { Editor, type EditorProps } from "../ui/editor";
import type { Field } from "../ui/form";
import { type Input, check, choice, json, lines, number, text, word } from "../ui/inputs";
import { List } from "../ui/list";
import { Badge, Copy, Heading, Section, When, clipped, plain } from "../ui/parts";
import { Loaded } from "../ui/status";
import type { ViewProps } from "./console";
import { inputFor } from "./schema";
import { actorName } from "./trail";

type SettingRecord = Schemas["Setting"];

const CLIENT = {
  title: "Settings",
  section: "settings",
  base: "~/config",
  source: "client",
  noun: "setting",
  versions: "config/list/version",
};
const SERVER = {
  title: "Defaults",
  section: "defaults",
  base: "/v1/config",
  source: "default",
  noun: "default",
  versions: "config/list/default-version",
};
type Layer = typeof CLIENT;

/** What an input that has been emptied stands for. */
const emptyLike = (value: unknown): unknown => (typeof value === "string" ? "" : null);

/** One form over several of a client's settings, whose keys are `prefix` and a field's name. */
export function SettingsEditor({
  prefix,
  fields,
  preview,
}: { prefix: string } & Pick<EditorProps, "fields" | "preview">): VNode {
  const { api, allowed } = usePlace();
  const target = (name: string) => path`~/config/${prefix + name}`;
  async function load(): Promise<Versioned<Values>> {
    const all = await Promise.all(fields.map(({ name }) => api.versioned<SettingRecord>(target(name))));
    const byName = (part: (it: (typeof all)[0]) => unknown) =>
      Object.fromEntries(all.map((it, place) => [fields[place]!.name, part(it)]));
    return { value: byName((it) => it.value.value), etag: JSON.stringify(byName((it) => it.etag)) };
  }
  async function save(changes: Values, latest: Versioned<Values>) {
    const etags = JSON.parse(latest.etag!);
    for (const [name, change] of Object.entries(changes)) {
      const value = change ?? emptyLike(latest.value[name]);
      if (JSON.stringify(value) === JSON.stringify(latest.value[name])) continue;
      await api.put(target(name), { value }, etags[name]).catch((error: Error) => {
        error.message = error.message
          .replace(/`(value|ebl\.[\w.]+)`/, `\`${name}\``)
          .replace(/breaks its schema: .*does not match.*/, "is not of the right form");
        throw error;
      });
      // So that it is not sent again if a later one is refused.
      latest.value = { ...latest.value, [name]: value };
    }
  }
  return <Editor id={prefix} canEdit={allowed.is_administrator} {...{ fields, preview, load, save }} />;
}

const Value = ({ of }: { of?: SettingRecord | null }): VNode =>
  !of ? <em>Deleted</em> : of.secret ? <em>Secret</em> : <>{clipped(plain(of.value), 70) || <em>Empty</em>}</>;

function Origin({ of }: { of: SettingRecord }): VNode {
  return of.source === "client" ? (
    <Badge tone="good">This client</Badge>
  ) : (
    <Badge>{of.locked ? "Locked default" : "Default"}</Badge>
  );
}

function flags(layer: Layer): Field[] {
  return [
    {
      name: "secret",
      label: "Secret",
      input: check,
      hint: "It is encrypted and hidden, and its earlier values are erased.",
    },
    { name: "open_to_users", label: "Each user can set their own", input: check },
    ...(layer === SERVER ? [{ name: "locked", label: "Clients cannot set their own", input: check }] : []),
  ];
}

const KINDS: Record<string, [Input, empty: unknown]> = {
  Text: [text(), ""],
  Number: [number(), null],
  "Yes or no": [check, false],
  "List of texts": [lines(), []],
  JSON: [json, null],
};

/** For a value whose kind neither a schema nor an earlier value tells. */
function valueFields(label: string): Field[] {
  const inputs = Object.entries(KINDS).map(([name, [input, empty]]): Field => ({
    name,
    label,
    input,
    required: empty === null,
    when: (values) => values.kind === name,
  }));
  return [
    { name: "kind", label: "Kind", input: choice(Object.keys(KINDS).map((it) => [it, it])), required: true },
    ...inputs,
  ];
}

const valueOf = (values: Values): unknown => values[values.kind] ?? KINDS[values.kind]?.[1];

function Setting({ layer, name }: { layer: Layer; name: string }): VNode {
  const { api, may, link, allowed } = usePlace();
  const [target, isPolicy] = [layer.base + path`/${name}`, name.startsWith("ebl.")];
  const can = (verb: string) =>
    may(`config/${verb}/${layer.noun}`, `config/${name}`) && (!isPolicy || allowed.is_administrator);
  const load = () =>
    api
      .versioned<SettingRecord>(target)
      .then(({ value, etag }) => ({ value: { ...value, value: value.secret ? undefined : value.value }, etag }));
  const save: EditorProps["save"] = (changes, { value: latest, etag }) => {
    const { secret, open_to_users, locked } = changes;
    const value = changes.kind
      ? valueOf(changes)
      : "value" in changes
        ? (changes.value ?? emptyLike(latest.value))
        : latest.value;
    return api.put(target, { value, secret, open_to_users, locked }, etag);
  };
  return (
    <Loaded from={useGet<SettingRecord>(target)}>
      {(it) => {
        const [schema, label] = [it.schema ?? it.inherited_schema, it.secret ? "New value" : "Value"];
        const input = inputFor(name, schema, it.secret ? "" : it.value);
        const required = it.secret || typeof it.value === "number";
        const value = it.secret && !schema ? valueFields(label) : [{ name: "value", label, input, required }];
        const isOwn = it.source === layer.source;
        return (
          <>
            <Heading
              title={name}
              badge={<Origin of={it} />}
              about={it.description ?? undefined}
              up={[layer.title, link(layer.section)]}
            >
              <Action
                label="Reveal"
                when={isOwn && Boolean(it.secret) && can("reveal")}
                warning="The audit trail shows that you did."
                run={() => api.post(`${target}/reveal`)}
                result={(shown: SettingRecord) => <Copy text={plain(shown.value)} />}
              />
              <Action
                label="Delete this value"
                kind="danger"
                when={isOwn && can("delete")}
                warning="The default holds again, if there is one."
                run={() => api.delete(target).then(() => go(link(layer.section)))}
              />
            </Heading>
            <Editor
              id={target}
              fields={isPolicy ? value : [...value, ...flags(layer)]}
              canEdit={can("set") && (layer === SERVER || !it.locked || allowed.is_operator)}
              {...{ load, save }}
            />
            <Section title="History" when={may(layer.versions, `config/${name}`)}>
              <List<Schemas["SettingVersion"]>
                target={`${target}/history`}
                columns={[
                  ["When", (version) => <When time={version.time} />],
                  ["Value", (version) => <Value of={version.setting} />],
                  ["By", (version) => actorName(version.actor)],
                ]}
                actions={({ version }) => (
                  <Action
                    label="Go back to this"
                    when={can("restore")}
                    warning="This value holds again at once. The present one stays in the history."
                    run={() => api.post(`${target}/rollback`, { version })}
                  />
                )}
                empty="It has not been changed here."
              />
            </Section>
          </>
        );
      }}
    </Loaded>
  );
}

function Layered({ layer, name }: { layer: Layer; name?: string }): VNode {
  const { api, may, link } = usePlace();
  if (name) return <Setting layer={layer} name={name} />;
  const fields: Field[] = [
    { name: "key", label: "Key", input: word, required: true, hint: "Words between dots, such as shop.currency." },
    ...valueFields("Value"),
    ...flags(layer),
  ];
  async function create({ key, secret, open_to_users, locked, ...values }: Values) {
    await api.create(layer.base + path`/${key}`, {
      value: valueOf(values),
      secret,
      open_to_users,
      locked,
    });
    go(link(layer.section, key));
  }
  return (
    <>
      <Heading
        title={layer.title}
        about={
          layer === SERVER
            ? "They hold in every client that has no value of its own."
            : "What holds in this client, and where it comes from."
        }
      >
        <Action
          label="Add a setting"
          kind="primary"
          when={may(`config/set/${layer.noun}`)}
          fields={fields}
          initial={{ kind: "Text" }}
          run={create}
        />
      </Heading>
      <List<SettingRecord>
        target={layer.base}
        searchBy="prefix"
        searchLabel="The start of a key"
        columns={[
          ["Key", (it) => <a href={link(layer.section, it.key)}>{it.key}</a>],
          ["Value", (it) => <Value of={it} />],
          ["From", (it) => <Origin of={it} />],
        ]}
        empty="There is no setting."
      />
    </>
  );
}

export const Settings = ({ segments: [name] }: ViewProps): VNode => <Layered layer={CLIENT} name={name} />;
export const Defaults = ({ segments: [name] }: ViewProps): VNode => <Layered layer={SERVER} name={name} />;
