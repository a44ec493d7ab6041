//! Templates: their tags are no mistake, and the mistakes in their fixed parts are still found.

use super::*;

/// An InfraEnv with lines of a template in its spec, and after them a field that does not exist.
fn infra_env(name: &str, lines: &str) -> String {
    format!(
        "apiVersion: agent-install.openshift.io/v1beta1\nkind: InfraEnv\nmetadata:\n  name: {name}\nspec:\n{lines}\n  \
         agentLabelSelector: {{}}\n"
    )
}

fn skipped(text: &str) -> Vec<SkipReason> {
    let mut manifests = Manifests::default();
    manifests.add_text("file", text);
    manifests.skipped().iter().map(|skipped| skipped.reason).collect()
}

#[test]
fn a_mistake_is_found_at_its_line_in_every_template_language() {
    for (name, lines) in [
        ("{{ .Values.name | default \"}}\" }}", "  {{- with .Values.proxy }}\n  proxy: {{ . }}\n  {{- end }}"),
        ("{{ include \"name\"\n  . }}", "{{- /* two\nlines */}}\n{{- $a := 1 }}\n{{ toYaml .extra | indent 2 }}"),
        ("{{ if .a }}a{{ else }}b{{ end }}-env", "{{ if .a }}\n  x: 1\n{{ else if .b }}\n  x: [\n{{ end }}"),
        ("{{ site }}", "{# note #}\n{% set a = 1 %}\n{% for k in keys %}\n  {{ k }}: 1\n{% endfor %}"),
        ("<%= @site %>", "<% if @proxy %>\n  proxy: {}\n<% end %>"),
        ("${site}", "%{ if proxy ~}\n  proxy: {}\n%{ endif ~}"),
        ("{{name}}", "{{#proxy}}\n  proxy: {}\n{{/proxy}}"),
        ("${SITE:-a: b}", "  a: 1\n${PROXY_LINES}\n$MORE\n  $(cat rest)"),
        ("@SITE@", "  a: %VALUE%\n  <your proxy>\n__MORE__"),
    ] {
        let text = infra_env(name, lines);
        assert_eq!(found(&text), [("no-such-field", text.lines().count() as u64)], "{text}");
        assert_eq!(skipped(&text), [SkipReason::Template], "{text}");
    }
}

#[test]
fn a_branch_is_judged_only_if_it_holds_whole_objects() {
    let whole = infra_env("a", "  a: 1");
    let around = format!("{{{{- if .a }}}}\n{whole}{{{{- else }}}}\n{whole}{{{{- end }}}}\n");
    assert_eq!(found(&around), [("no-such-field", 8), ("no-such-field", 16)]);
    let within = whole.replace("  agentLabelSelector: {}", "{{ if .old }}\n  agentLabelSelector: {}\n{{ end }}");
    assert_eq!(found(&within), []);
}

#[test]
fn a_field_counts_as_unset_only_where_no_template_can_supply_it() {
    let host = |metadata: &str, spec: &str| {
        let vm = "{kind: VirtualMachine, metadata: {name: a}}";
        found(&format!(
            "kind: BareMetalHost\nmetadata:\n  name: a\n{metadata}\nspec:\n  online: true\n{spec}\n--- {vm}"
        ))
    };
    assert_eq!(host("{{ include \"labels\" . }}", ""), [("boot-mode-mismatch", 5)]);
    for spec in
        ["{% if bios %}\n  bootMode: legacy\n{% endif %}", "${MORE}", "  {{ key }}: legacy", "  bootMode: <mode>"]
    {
        assert_eq!(host("", spec), [], "{spec}");
    }
}

#[test]
fn broken_syntax_is_an_error_unless_a_tag_can_explain_it() {
    assert_eq!(found(&infra_env("{{ .name }}", "  a: 1\n   b: 2")), [("malformed-yaml", 7)]);
    assert_eq!(found(&infra_env("a", "  a: ${A}\n   b: 2")), [("malformed-yaml", 7)]);
    for lines in ["  a: {{ toYaml .a | nindent 4 }}\n    b: 2", "{{ if .never_closed }}", "  a: #@ data.values.a"] {
        let text = infra_env("a", lines);
        assert_eq!((found(&text), skipped(&text)), (vec![], vec![SkipReason::UnreadableTemplate]), "{lines}");
    }
}

#[test]
fn syntax_that_only_kubectl_reads_is_skipped() {
    for line in ["  a: [-f, -]", "  a: \"b\"#c", r#"  a: "it\'s""#] {
        let text = infra_env("a", line);
        assert_eq!((found(&text), skipped(&text)), (vec![], vec![SkipReason::OlderSyntax]), "{line}");
    }
    assert_eq!(found(&infra_env("a", r#"  a: "\q""#)), [("malformed-yaml", 6)]);
}

#[test]
fn objects_are_found_inside_openshift_templates_and_nested_lists() {
    let text = "\
kind: List
items:
- kind: Template
  objects:
  - {kind: AgentServiceConfig, metadata: {name: ${NAME}}, spec: {size: ${{SIZE}}}}
  - kind: List
    items:
    - {kind: AgentServiceConfig, metadata: {name: mine}}
";
    assert_eq!(found(text), [("wrong-name", 8)]);
}
