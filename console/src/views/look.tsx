// A client's brand, its words and its mails, each with a preview.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { withQuery } from "../api";
import { useSettled } from "../load";
import { fill, messageKeys } from "../messages";
import { useGet, usePlace } from "../place";
import { mayLeave, useParameter } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { entries, group } from "../ui/composite";
import { Editor } from "../ui/editor";
import { Control, type Field } from "../ui/form";
import { type Input, area, choice, language, word } from "../ui/inputs";
import { Heading, Tabs } from "../ui/parts";
import { matching, pick } from "../ui/picker";
import type { ViewProps } from "./console";
import { SettingsEditor } from "./settings";

const MAX_LOGO_BYTES = 47 << 10;

const logo: Input<string> = {
  render({ value, set, attributes }) {
    function read({ currentTarget: input }: { currentTarget: HTMLInputElement }) {
      const [file, reader] = [input.files?.[0], new FileReader()];
      input.setCustomValidity(file && file.size > MAX_LOGO_BYTES ? "This file has over 47 KiB." : "");
      reader.addEventListener("load", () => set(reader.result as string));
      if (file && input.reportValidity()) reader.readAsDataURL(file);
    }
    return (
      <div class="row">
        <input type="file" accept=".png,.jpg,.jpeg,.webp,.svg" {...attributes} onChange={read} />
        {value && (
          <button type="button" onClick={() => set(undefined)}>
            Remove
          </button>
        )}
      </div>
    );
  },
};

const color: Input<string> = {
  render: (props) => (
    <div class="row">
      {word.render(props)}
      <input
        type="color"
        aria-label={`Pick: ${props.label}`}
        value={/^#\w{6}$/.test(props.value ?? "") ? props.value! : "#ffffff"}
        onInput={(it) => props.set(it.currentTarget.value)}
      />
    </div>
  ),
};

const LINKS: Field[] = [
  ["help_url", "Help"],
  ["privacy_url", "Privacy"],
  ["imprint_url", "Imprint"],
].map(([name, label]) => ({ name: name!, label: `${label} link`, input: word }));

const BRAND: Field[] = [
  { name: "logo", label: "Logo", input: logo, hint: "A PNG, JPEG, WebP or SVG of 47 KiB at most." },
  { name: "color", label: "Colour of buttons", input: color, isHalf: true },
  { name: "background", label: "Background", input: color, isHalf: true },
  ...LINKS,
];

function BrandPreview({ brand }: { brand: Values }): VNode {
  // A parameter that is empty is not sent, and the operator's own brand would show.
  const target = useSettled(
    withQuery("/v1/me/appearance", { color: brand.color || "none", background: brand.background || "none" }),
  );
  const { data } = useGet<Schemas["Appearance"]>(target);
  const name = usePlace().allowed.client_name;
  return (
    <figure class="preview brand" style={data?.palette} aria-label="Preview of the sign-in page">
      {brand.logo ? <img src={brand.logo} alt={name ?? ""} /> : <strong>{name}</strong>}
      <div>
        <strong>Sign in</strong>
        Username or e-mail <span class="box" />
        Password <span class="box" />
        <span class="button primary">Sign in</span>
        <u>Forgot your password?</u>
      </div>
      <p>{LINKS.map((it) => brand[it.name] && <u>{it.label.split(" ")[0]}</u>)}</p>
    </figure>
  );
}

const MAILS: [string, string][] = [
  ["invitation", "Invitation"],
  ["reset", "Password reset"],
  ["verification", "Confirming an address"],
  ["registration", "Registration"],
  ["already_registered", "Already registered"],
  ["email_change", "Address is being changed"],
  ["password_changed", "Password changed"],
  ["second_factor_changed", "Second factor changed"],
  ["passkeys_changed", "Passkeys changed"],
  ["recovery_code_used", "Recovery code used"],
];
const SUBJECT: Field = { name: "subject", label: "Subject", required: true };
const TEXT: Field = { name: "text", label: "Text", input: area(10), required: true };
const LANGUAGE = { label: "Language", input: language(""), isHalf: false };

const TEMPLATE: Field[] = [
  SUBJECT,
  { ...TEXT, hint: "{{ name }}, {{ username }}, {{ client_name }} and {{ link }} are filled in." },
  { name: "html", label: "HTML of your own", input: area(), hint: "Without it, the text is set in your brand." },
  {
    name: "translations",
    label: "Translations",
    input: entries(LANGUAGE, { label: "Mail", input: group([SUBJECT, TEXT]), isHalf: false }),
    hint: "Once you change a mail, only your translations are used for it.",
  },
];

function Mails(): VNode {
  const { api, allowed, appearance } = usePlace();
  const [chosen, choose] = useParameter("mail");
  // Redrawing puts the select back when the user stays.
  const [, redraw] = useState({});
  const target = `~/config/ebl.mail.template.${MAILS.find(([name]) => name === chosen)?.[0] ?? "invitation"}`;
  const samples = {
    name: "Ada",
    username: "ada",
    email: "ada@example.com",
    new_email: "ada@example.org",
    client: api.client,
    client_name: allowed.client_name ?? "",
    link: `${appearance.public_url}/oidc/${api.client}/…`,
    token: "…",
    expires_at: new Date().toISOString().slice(0, 10),
  };
  const preview = (mail: Values) => (
    <figure class="preview mail" aria-label="Preview of the mail">
      <strong>{fill(mail.subject ?? "", samples)}</strong>
      <p>{fill(mail.text ?? "", samples)}</p>
    </figure>
  );
  const isOwn = useGet<Schemas["Setting"]>(target).data?.source === "client";
  return (
    <>
      <div class="filters">
        <Control
          field={{ name: "mail", label: "Mail", input: choice(MAILS) }}
          value={chosen || "invitation"}
          set={(mail) => (mayLeave() ? choose(mail) : redraw({}))}
        />
        <Action
          label="Use the default"
          when={isOwn && allowed.is_administrator}
          warning="Your words stay in the setting’s history."
          run={() => api.delete(target)}
        />
      </div>
      <Editor
        key={target}
        id={target}
        fields={TEMPLATE}
        preview={preview}
        canEdit={allowed.is_administrator}
        load={() => api.versioned<Values>(target).then(({ value, etag }) => ({ value: value.value, etag }))}
        save={(changes, latest) => api.put(target, { value: { ...latest.value, ...changes } }, latest.etag)}
      />
    </>
  );
}

const messages = {
  search: async (q: string) =>
    matching(
      messageKeys().map(([value, label]) => ({ value, label, note: value })),
      q,
    ),
};

const WORDS: Field[] = [
  { name: "default", label: "For a reader of another language", input: language() },
  {
    name: "overrides",
    label: "Your own words",
    input: entries(LANGUAGE, {
      label: "Messages",
      isHalf: false,
      input: entries({ label: "In place of", input: pick(messages) }, { label: "Say", required: true }),
    }),
  },
];

export function Look({ segments: [tab] }: ViewProps): VNode {
  return (
    <>
      <Heading title="Brand and mails" about="How the sign-in pages, the account page and mails look and speak." />
      <Tabs
        base={usePlace().link("look")}
        current={tab}
        tabs={[
          [
            "brand",
            "Brand",
            true,
            () => (
              <SettingsEditor prefix="ebl.brand." fields={BRAND} preview={(brand) => <BrandPreview brand={brand} />} />
            ),
          ],
          ["mails", "Mails", true, () => <Mails />],
          ["language", "Language", true, () => <SettingsEditor prefix="ebl.language." fields={WORDS} />],
        ]}
      />
    </>
  );
}
