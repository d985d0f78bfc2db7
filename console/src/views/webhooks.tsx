import type { VNode } from "preact";

import { path } from "../api";
import { capitalized } from "../messages";
import { WHOLE_CLIENT, useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { check, word } from "../ui/inputs";
import { List } from "../ui/list";
import { Badge, Heading, Section, ShownOnce, When } from "../ui/parts";
import { pick } from "../ui/picker";
import { Loaded } from "../ui/status";
import type { ViewProps } from "./console";
import { patterns } from "./names";
import { KINDS } from "./trail";

type WebhookRecord = Schemas["Webhook"];

const events = patterns(async () =>
  [
    ["*/*/*", "Everything"],
    ["user/created/user", "A new user"],
    ["user/updated/user", "A changed user"],
    ["user/deleted/user", "A deleted user"],
    ...KINDS,
  ].map(([value, note]) => ({ value: value!, label: value!, note })),
);

const fieldsIn = (client: string): Field[] => [
  { name: "url", label: "URL", input: word, required: true },
  { name: "pattern", label: "Events", input: pick(events), required: true },
  { name: "all_clients", label: "Those of every client", input: check, when: () => client === "system" },
];

const STOPPED = {
  disabled: "Its endpoint has turned it off",
  key_ended: "Its maker’s key has ended",
  password_reset: "Its maker’s password or passkey was reset",
};

const State = ({ of: { status = "active" } }: { of: WebhookRecord }): VNode =>
  status === "active" ? <Badge tone="good">Active</Badge> : <Badge tone="bad">{STOPPED[status]}</Badge>;

function Deliveries({ target }: { target: string }): VNode {
  const { api, may } = usePlace();
  const tones = { delivered: "good", failed: "bad", pending: "warn", withheld: undefined } as const;
  return (
    <List<Schemas["Delivery"]>
      target={target}
      columns={[
        ["Event", (it) => it.event_id],
        ["State", (it) => <Badge tone={tones[it.status]}>{capitalized(it.status)}</Badge>],
        ["Last try", (it) => <When time={it.attempts?.at(-1)?.time} />],
        ["Answer", (it) => it.attempts?.at(-1)?.error ?? it.attempts?.at(-1)?.http_status],
        ["Next try", (it) => <When time={it.next_attempt_at} />],
      ]}
      actions={(it) => (
        <Action
          label="Send again"
          when={may("event/repeat/delivery")}
          run={() => api.post(target + path`/${it.event_id}/redeliver`)}
        />
      )}
      empty="Nothing has been sent yet."
    />
  );
}

function Webhook({ id }: { id: string }): VNode {
  const { api, may, link } = usePlace();
  const [target, can] = [path`~/webhooks/${id}`, (address: string) => may(address, `webhooks/${id}`)];
  return (
    <Loaded from={useGet<WebhookRecord>(target)}>
      {(it) => (
        <>
          <Heading title={new URL(it.url).host} badge={<State of={it} />} up={["Webhooks", link("webhooks")]}>
            <Action
              label="Start it again"
              when={it.status !== "active" && can("event/update/webhook")}
              warning={`You become its owner, and ${it.url} gets the events that you may see.`}
              run={() => api.patch(target, {})}
            />
            <Action
              label="Delete"
              title="Delete this webhook?"
              kind="danger"
              when={can("event/delete/webhook")}
              warning="What has not been delivered is dropped. This cannot be undone."
              run={() => api.delete(target).then(() => go(link("webhooks")))}
            />
          </Heading>
          <RecordEditor target={target} fields={fieldsIn(api.client)} canEdit={can("event/update/webhook")} />
          <Section title="Deliveries" when={can("event/list/delivery")}>
            <Deliveries target={`${target}/deliveries`} />
          </Section>
        </>
      )}
    </Loaded>
  );
}

export function Webhooks({ segments: [id] }: ViewProps): VNode {
  const { api, may, link } = usePlace();
  if (id) return <Webhook id={id} />;
  const create = (values: Values) =>
    api.post<WebhookRecord>("~/webhooks", values).then((it) => (go(link("webhooks", it.id)), it));
  return (
    <>
      <Heading title="Webhooks" about="Each posts events to a URL of yours, signed.">
        <Action
          label="Add a webhook"
          kind="primary"
          when={may("event/create/webhook", WHOLE_CLIENT)}
          fields={fieldsIn(api.client)}
          run={create}
          result={(it: Schemas["NewWebhook"]) => <ShownOnce facts={[["Signing secret", it.secret]]} />}
        />
      </Heading>
      <List<WebhookRecord>
        target="~/webhooks"
        searchBy="q"
        columns={[
          ["URL", (it) => <a href={link("webhooks", it.id)}>{it.url}</a>],
          ["Events", (it) => <code>{it.pattern}</code>],
          ["State", (it) => <State of={it} />],
        ]}
        empty="There is no webhook yet."
      />
    </>
  );
}
