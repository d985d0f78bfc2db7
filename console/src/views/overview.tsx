// One client at a glance: its first steps, its use, and its whole life.

import type { VNode } from "preact";

import { withQuery } from "../api";
import { useLoad } from "../load";
import { size } from "../messages";
import { useGet, usePlace } from "../place";
import { go } from "../route";
import type { Page, Schemas } from "../types";
import { Action } from "../ui/action";
import { attributes } from "../ui/composite";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { bytes, lines, newPassword, word } from "../ui/inputs";
import { Badge, Copy, Facts, Heading, Section, Usage, When } from "../ui/parts";
import { Loaded } from "../ui/status";
import { AddApp } from "./apps";
import { AddClient } from "./clients";
import { AddUsers } from "./users";

/** It is shown until each step is done. */
function FirstSteps(): VNode {
  const { api, may } = usePlace();
  const isSystem = api.client === "system";
  const counts = useLoad("steps", () => {
    const count = async (address: string, target: string) =>
      may(address) ? (await api.get<Page<unknown>>(target, { limit: 2 })).items.length : 2;
    return Promise.all(
      isSystem
        ? [count("client/list/client", "/v1/clients")]
        : [count("user/list/user", "~/users"), count("client/list/app", "~/apps")],
    );
  });
  const [first = 2, apps = 2] = counts.data ?? [];
  const steps: [boolean, string, VNode | false][] = isSystem
    ? [
        [
          first > 1,
          "Create your first client. It is a customer of your portal, with its own users and settings.",
          <AddClient />,
        ],
        [false, "Add its first user.", false],
        [false, "Register an app that its users sign in to.", false],
      ]
    : [
        [true, "Create the client.", false],
        [first > 0, "Add its first user.", <AddUsers />],
        [apps > 0, "Register an app that its users sign in to.", <AddApp />],
      ];
  return (
    <Section title="First steps" when={isSystem ? first < 2 : first === 0 || apps === 0}>
      <ol class="steps">
        {steps.map(([isDone, text, action]) => (
          <li>
            {text} {isDone ? <Badge tone="good">Done</Badge> : <div class="buttons">{action}</div>}
          </li>
        ))}
      </ol>
    </Section>
  );
}

function Storage(): VNode {
  const { api, allowed } = usePlace();
  const usage = useGet<Schemas["StorageUsage"]>("~/usage");
  const change = (
    <Action
      label="Change the quota"
      when={allowed.is_operator && api.client !== "system"}
      fields={[{ name: "value", label: "Quota", input: bytes, required: true }]}
      initial={{ value: usage.data?.quota_bytes }}
      run={(values) => api.put("~/config/ebl.store.quota_bytes", values)}
    />
  );
  return (
    <Section title="Storage" actions={change}>
      <Loaded from={usage}>
        {(it) => (
          <>
            <Usage bytes={it.bytes} quota={it.quota_bytes} />
            <p class="hint">
              Written this month: {size(it.monthly_bytes)} of {size(it.monthly_quota_bytes)}.
            </p>
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Life({ client }: { client: Schemas["Client"] }): VNode {
  const { api, may } = usePlace();
  const [isSystem, isSuspended] = [client.id === "system", client.status === "suspended"];
  const isOperated = !isSystem && may("client/list/client");
  const backups = [
    <Action
      label="Download a backup"
      when={!isSystem && may("store/dump/client")}
      fields={[
        {
          name: "passphrase",
          label: "Passphrase",
          input: newPassword,
          hint: "With one, of 12 characters or more, any server can restore the file. Without, only this one.",
        },
      ]}
      run={(values) => api.download("~/backup", `${client.id}.backup`, values)}
    />,
    <Action
      label="Back up the server"
      when={isSystem && may("store/dump/backup")}
      run={() => api.download("/v1/backup", "ebl.backup")}
    />,
    <Action
      label="Download an archive"
      when={!isSystem && may("store/archive/client")}
      run={() => api.download("~/archive", `${client.id}.zip`)}
    />,
  ];
  return (
    <>
      <Section
        title="Backup"
        when={backups.some((it) => it.props.when)}
        about={
          isSystem
            ? "Restoring it needs the server’s key. For a large server, use ebl backup."
            : "A backup can be restored. An archive has open formats and no secrets, for a customer who leaves."
        }
      >
        <div class="buttons">{backups}</div>
      </Section>
      <Section
        title="Suspend or delete"
        when={isOperated && may("client/update/client")}
        about="A client is suspended before it is deleted."
      >
        <div class="buttons">
          <Action
            label="Suspend"
            when={!isSuspended}
            title={`Suspend ${client.name}?`}
            kind="danger"
            warning="Its users are signed out, and cannot sign in until it is active again."
            run={() => api.patch("~", { status: "suspended" })}
          />
          <Action label="Make it active" when={isSuspended} run={() => api.patch("~", { status: "active" })} />
          <Action
            label="Delete"
            when={isSuspended && may("client/delete/client")}
            title={`Delete ${client.name}?`}
            kind="danger"
            warning="It is unreachable at once. Until it is purged, which is after 30 days by default, you can bring it back."
            confirmWith={client.id}
            run={() => api.delete("~").then(() => go("#/system/clients/deleted"))}
          />
        </div>
      </Section>
    </>
  );
}

export function Overview(): VNode {
  const { api, may, appearance } = usePlace();
  const ofOperators: Field[] = [
    { name: "external_id", label: "Id in your other systems", input: word },
    {
      name: "domains",
      label: "E-mail domains",
      input: lines(),
      hint: "One on each line. People with such an address are led to this client.",
    },
    { name: "attributes", label: "Attributes", input: attributes },
  ];
  const fields = [
    { name: "name", label: "Name", required: true },
    ...(may("client/list/client") && api.client !== "system" ? ofOperators : []),
  ];
  const page = (name: string) => <Copy text={withQuery(`${appearance.public_url}/${name}`, { client: api.client })} />;
  return (
    <Loaded from={useGet<Schemas["Client"]>("~")}>
      {(client) => (
        <>
          <Heading title={client.name} badge={client.status === "suspended" && <Badge tone="warn">Suspended</Badge>} />
          <FirstSteps />
          <Facts
            facts={[
              ["Its administrators’ console", page("console")],
              ["Its users’ account page", page("account")],
              ["Created", <When time={client.created_at} />],
            ]}
          />
          {may("store/get/usage") && <Storage />}
          <Section title="Details">
            <RecordEditor target="~" fields={fields} canEdit={may("client/update/client")} />
          </Section>
          <Life client={client} />
        </>
      )}
    </Loaded>
  );
}
