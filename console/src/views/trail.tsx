// The audit trail, in sentences and live.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

import { type Query, withQuery } from "../api";
import { inWords } from "../messages";
import { usePlace } from "../place";
import { useParameter } from "../route";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import { Control, type Field } from "../ui/form";
import { check, choice, day } from "../ui/inputs";
import { Paged, usePages } from "../ui/list";
import { Badge, Facts, Heading, When, clipped, plain } from "../ui/parts";
import { pick } from "../ui/picker";
import { Named, grantees } from "./names";

type EventRecord = Schemas["Event"];

export const KINDS: [string, string][] = [
  ["user/*/*", "Users"],
  ["authn/*/*", "Sign-in"],
  ["authn/refused/*", "Refused sign-ins"],
  ["authz/*/*", "Rights"],
  ["client/*/*", "Clients and apps"],
  ["config/*/*", "Settings"],
  ["address/*/*", "Address books"],
  ["federation/*/*", "Providers"],
  ["mail/*/*", "Mail"],
  ["*/deleted/*", "Deletions"],
];

/** Where an event's address does not make a sentence. Those that end in a space go on with a name. */
const WORDS: Record<string, string> = {
  "authn/created/session": "signed in",
  "authn/deleted/session": "ended a session of ",
  "authn/cleared/session": "ended all sessions of ",
  "authn/authorized/app": "signed in to an app",
  "authn/refused/password": "gave a wrong password for ",
  "authn/refused/totp": "gave a wrong code for ",
  "authn/refused/passkey": "showed a wrong passkey for ",
  "authn/changed/password": "set the password of ",
  "authn/enabled/totp": "set up an authenticator",
  "authn/disabled/totp": "removed the authenticator of ",
  "authn/sent/invitation": "invited ",
  "authn/accepted/invitation": "accepted the invitation",
  "authn/used/reset": "used a reset link",
  "authn/created/impersonation": "began to act as ",
  "authz/created/grant": "gave the role ",
  "authz/deleted/grant": "took away a role",
  "authz/created/member": "added a member: ",
  "authz/deleted/member": "removed a member from ",
  "client/trashed/client": "deleted the client ",
  "client/deleted/client": "purged the client ",
  "federation/refused/sign-in": "was refused after signing in through ",
  "mail/queued/message": "queued a mail",
  "mail/sent/message": "sent a mail",
  "mail/abandoned/message": "gave up a mail",
  "store/dumped/backup": "took a backup of the server",
  "store/dumped/client": "took a backup of the client",
  "store/erased/values": "erased values from the audit trail",
  "user/revealed/person": "downloaded the data of ",
};

export function actorName(actor: Schemas["Actor"]): string {
  if (!actor.name && actor.kind === "user" && actor.client === "system") return "An operator";
  const unnamed = { anonymous: "Somebody", service: "The server", app: "An app", user: "A user" }[actor.kind];
  return (actor.name ?? unnamed) + (actor.acted_by ? ` (through ${actorName(actor.acted_by)})` : "");
}

function Sentence({ event }: { event: EventRecord }): VNode {
  const [, verb = "", noun = ""] = event.address.split("/");
  const owner = event.resource?.split("/")[1];
  // A setting's key and a role's name are their own ids.
  const hasName = event.record_name ?? (event.record_id && !/^\w{3}_\w{20}/.test(event.record_id));
  const words =
    WORDS[event.address] ??
    `${verb === "updated" ? "changed" : verb} ${hasName ? "the" : /^[aeio]/.test(noun) ? "an" : "a"} ${inWords(noun).toLowerCase()}${hasName ? " " : ""}`;
  const object = event.record_name ?? (WORDS[event.address] ? owner && <Named id={owner} isPlain /> : event.record_id);
  return (
    <span>
      <strong>{actorName(event.actor)}</strong> {words}
      {words.endsWith(" ") && <strong>{object}</strong>}
    </span>
  );
}

function Entry({ event }: { event: EventRecord }): VNode {
  const [isOpen, setOpen] = useState(false);
  const { client } = usePlace().api;
  const value = (it: unknown) =>
    typeof it === "string" && it ? <Named id={clipped(it, 300)} /> : clipped(plain(it), 300) || "–";
  const changes = event.changes.map(({ field, before, after }): [string, VNode] => [
    inWords(field),
    <>
      {before !== undefined && <>{value(before)} → </>}
      {value(after)}
    </>,
  ]);
  return (
    <details onToggle={(it) => setOpen(it.currentTarget.open)}>
      <summary>
        <Sentence event={event} /> {event.client !== client && <Badge>{event.client}</Badge>} <When time={event.time} />
      </summary>
      {isOpen && (
        <Facts
          facts={[
            ...changes,
            ["Details", plain(event.data)],
            ["From", event.source],
            ["With a key", event.actor.key?.id],
            ["Event", <code>{event.address}</code>],
            ["Request", <code>{event.request_id}</code>],
          ]}
        />
      )}
    </details>
  );
}

const RETRY_MILLISECONDS = 5000;
const GATHER_MILLISECONDS = 300;

function Feed({ target }: { target: string }): VNode {
  const { api } = usePlace();
  const pages = usePages<EventRecord>(target, (paging) => api.get(target, { ...paging, newest_first: true }));
  useEffect(() => {
    const stop = new AbortController();
    let gathering: number | undefined;
    const refresh = () =>
      (gathering ??= setTimeout(() => ((gathering = undefined), pages.page.reload()), GATHER_MILLISECONDS));
    async function follow() {
      while (!stop.signal.aborted) {
        // A stream that has broken off is no fault to show: the list says if the server is away.
        await api.watch(target, stop.signal, refresh).catch(() => {});
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
        if (!stop.signal.aborted) refresh();
      }
    }
    if (pages.isFirst) void follow();
    return () => (stop.abort(), clearTimeout(gathering));
  }, [target, pages.isFirst]);
  return (
    <Paged pages={pages} empty="Nothing like that has happened.">
      {(events) => (
        <div class="events">
          {events.map((event) => (
            <Entry key={event.id} event={event} />
          ))}
        </div>
      )}
    </Paged>
  );
}

/** The history of one record, and what it has done itself if it is an `actor`. */
export function Events({ about, actor }: { about: Query; actor?: string }): VNode {
  const [side, setSide] = useParameter("show");
  const field = {
    name: "show",
    label: "Show",
    input: choice([
      [undefined, "What has happened to them"],
      ["own", "What they have done"],
    ]),
  };
  return (
    <>
      {actor && (
        <div class="filters">
          <Control field={field} value={side || undefined} set={setSide} />
        </div>
      )}
      <Feed target={withQuery("~/events", side && actor ? { actor } : about)} />
    </>
  );
}

const FILTERS: Field[] = [
  { name: "pattern", label: "What", input: choice([[undefined, "Anything"], ...KINDS]) },
  { name: "actor", label: "Who", input: pick(grantees) },
  { name: "since", label: "From", input: day() },
  { name: "until", label: "To", input: day(1) },
];

export function Trail(): VNode {
  const { api, may } = usePlace();
  const [all, setAll] = useParameter("all");
  const filters = FILTERS.map((field) => [field, ...useParameter(field.name)] as const);
  const query = Object.fromEntries(filters.map(([field, value]) => [field.name, value]));
  const base = all ? "/v1/events" : "~/events";
  return (
    <>
      <Heading title="Audit trail" about="New events appear as they happen.">
        <Action label="Export" run={() => api.download(withQuery(`${base}/export`, query), "events.csv")} />
      </Heading>
      <div class="filters">
        {filters.map(([field, value, set]) => (
          <Control field={field} value={value || undefined} set={set} />
        ))}
        {api.client === "system" && may("event/list/server-event") && (
          <Control
            field={{ name: "all", label: "Of all clients", input: check }}
            value={all}
            set={(it) => setAll(it ? "yes" : "")}
          />
        )}
      </div>
      <Feed target={withQuery(base, query)} />
    </>
  );
}
