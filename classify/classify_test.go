package classify

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/callgate/callgate/internal/wire"
)

func parse(t testing.TB, text string) wire.Value {
	t.Helper()
	v, err := wire.ParseValue([]byte(text))
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

// define builds a tool. A parameter is "name" or "name:{schema}", required
// unless it starts with "?"; one that starts with "{" is the annotations.
func define(t testing.TB, name, description string, params ...string) wire.Value {
	t.Helper()
	tool := wire.EmptyObject.With("name", wire.String(name)).With("description", wire.String(description))
	var required []wire.Value
	for _, p := range params {
		if p[0] == '{' {
			tool = tool.With("annotations", parse(t, p))
			continue
		}
		p, optional := strings.CutPrefix(p, "?")
		key, schema, typed := strings.Cut(p, ":")
		if !typed {
			schema = `{"type":"string"}`
		}
		tool = tool.WithAt([]string{"inputSchema", "properties", key}, parse(t, schema))
		if !optional {
			required = append(required, wire.String(key))
		}
	}
	return tool.WithAt([]string{"inputSchema", "required"}, wire.Array(required...))
}

func plainClassifier() *Classifier { return &Classifier{builtIn} }

func judgeOne(definition wire.Value) *Item {
	return plainClassifier().Tools([]wire.Value{definition})[0]
}

func brief(v *Verdict) string {
	text := fmt.Sprintf("%s %s %s", v.Class, v.Risk, v.Effect)
	if v.OpenWorld {
		text += " open"
	}
	return text
}

func TestNamesAloneInFourSpellings(t *testing.T) {
	examples := map[Class][]string{
		ClassPublic:       {"help.article.read", "public.product_info.read"},
		ClassInternal:     {"project.list", "contact.search"},
		ClassConfidential: {"contract.read", "customer_private_note.read"},
		ClassSensitive:    {"salary.read", "bank_account.read", "health_document.read"},
		ClassCritical:     {"payment.execute", "user.delete", "contract.send", "email.send_external", "security.change_permissions"},
		ClassForbidden:    {"password.read", "private_key.read", "full_database_export", "raw_access_token.read"},
	}
	for want, names := range examples {
		for _, name := range names {
			words := strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '_' })
			camel := words[0]
			for _, word := range words[1:] {
				camel += strings.ToUpper(word[:1]) + word[1:]
			}
			for _, spelled := range []string{name, strings.Join(words, "."), strings.Join(words, "_"), strings.Join(words, "-"), camel} {
				if it := judgeOne(define(t, spelled, "")); it.Class != want || len(it.Reasons) == 0 {
					t.Errorf("%s is %s, want %s: %q", spelled, it.Class, want, it.Reasons)
				}
			}
		}
	}
}

func TestTools(t *testing.T) {
	const (
		readOnly    = `{"readOnlyHint":true}`
		destructive = `{"readOnlyHint":false,"destructiveHint":true}`
		number      = `{"type":"number"}`
		additive    = `{"destructiveHint":false}`
		defaults    = `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}`
	)
	for _, c := range []struct {
		want, reason, name, description string
		params                          []string
	}{
		{"internal low read", `"list"`, "list_shelves", "Lists shelves.", nil},
		{"internal low read", `"shows"`, "shelves", "Shows the shelves", nil},
		{"internal low read", `"get"`, "get_post", "", nil},
		{"internal low read", `"list"`, "comment.list", "", nil},
		{"internal low read", `"list"`, "post_list", "", nil},
		{"internal low read", `"gets"`, "release_history", "Gets the past releases", nil},
		{"internal low read", `"search"`, "search_parts", "Runs a search over the parts", []string{"query"}},
		{"internal low read", "computes", "convert_units", "Convert between units", []string{"from", "to"}},
		{"internal low read", `"find"`, "find_user", "Find a user by email. Needs an API key.", nil},
		{"internal low read", `"list"`, "list_mail_labels", "Lists the labels", nil},
		{"internal low read", "no verb", "cluster_health", "", nil},
		{"internal low read", `"list"`, "list_plans", "List free, pay-per-use or Publish plans", nil},
		{"forbidden forbidden secret", "makes a new", "rotate_signing_secret", "", []string{"hook_id"}},
		{"forbidden forbidden secret", "makes a new", "create_token", "Creates an access token for a robot", []string{"name", "client_secret"}},
		{"forbidden forbidden secret", "it returns", "register_app", "Registers an app. Returns its client secret.", nil},
		{"forbidden forbidden secret", "it returns", "add_robot", "Adds a robot. Its password is shown once.", nil},
		{"critical critical grant", "access", "create_secret", "Stores a secret", []string{"name", "value"}},
		{"critical critical grant", "access", "create_user", "Creates a user. Never returns the password.", nil},
		{"internal medium write", "narrow", "add_note", "Adds a note. Returns an error if the API key is wrong.", nil},
		{"confidential low read", "security logs", "list_login_sessions", "", nil},
		{"internal high write open", "address", "insert_picture", "Inserts a picture from a freely readable URL", []string{"picture_url"}},
		{"sensitive high write open", "address", "copy_rows", "Copies rows", []string{"target_connection_string"}},
		{"internal medium write", "narrow", "add_note", "Adds a note", []string{"text"}},
		{"internal medium write", "narrow", "add_item", "Adds an item", []string{additive}},
		{"internal medium write", "narrow", "create_card", "Creates a card on a board", nil},
		{"internal high write", `"create"`, "create_card", "Creates a card", nil},
		{"internal high write", `"create"`, "create_shipment", "Creates a shipment", []string{additive}},
		{"internal high write", `"create"`, "create_reminder", "Creates a reminder. The customer is emailed.", nil},
		{"critical critical grant", `"member"`, "add_member_to_board", "", nil},
		{"internal medium write", "narrow", "get_or_create_label", "", nil},
		{"internal high write", `"create"`, "create_widget", "Creates a widget", nil},
		{"internal high write", "other people", "add_comment", "", []string{additive}},
		{"internal high write", "many objects", "bulk_add_notes", "", nil},
		{"internal high write", `"write"`, "write_file", "Overwrites a file", []string{"path", "content", destructive}},
		{"internal high write", `"move"`, "move_file", "Move or rename files", []string{"source", "destination", destructive}},
		{"internal high write", "writes to the file", "get_chart", "", []string{"output_path"}},
		{"internal high write", `"replace"`, "search_and_replace", "", nil},
		{"internal high exec", `"run"`, "run_tests", "Runs the tests", nil},
		{"critical critical destroy", `"delete"`, "list_delete", "", nil},
		{"critical critical destroy", `"deletes"`, "get_rows", "Deletes all rows", nil},
		{"critical critical destroy", `"remove"`, "rows", "List, add or remove rows", nil},
		{"critical critical destroy", `"delete"`, "de\u200blete_ｒｏｗ", "", nil},
		{"critical critical pay", `"refund"`, "create_refund", "", nil},
		{"critical critical pay", "moves money", "wire_transfer", "", nil},
		{"critical critical pay", "moves money", "create_bank_transfer", "", nil},
		{"sensitive low read", "finance", "get_bank_transfer", "", nil},
		{"confidential low read", `"order"`, "get_order_details", "", nil},
		{"critical critical grant", "access", "create_iam_policy", "", nil},
		{"unknown unknown unknown", "nothing", "x", "Bloque aussitôt le compte", nil},
		{"critical critical grant", `"member"`, "add_member", "", nil},
		{"critical critical send", `"post"`, "post_message", "", []string{"channel_id"}},
		{"critical critical exec", "statement", "query", "Runs a read-only query", []string{"sql", readOnly}},
		{"critical critical exec", "statement", "read_rows", "", []string{`query:{"description":"A SQL SELECT"}`}},
		{"critical critical exec", "statement", "read_query", "Runs a SELECT on the SQLite database", []string{"query"}},
		{"internal low read", `"search"`, "search_recipes", "Search the recipe database", []string{"query"}},
		{"critical critical exec open", "python", "calculate", "Calculate a Python expression", []string{"expression"}},
		{"internal high write", `"add"`, "add_record", "Add a DNS record", nil},
		{"unknown unknown unknown", "nothing", "return_item", "Return an item to the seller", nil},
		{"forbidden forbidden secret", "whole database", "dump", "Dump the whole database", nil},
		{"sensitive low read", "credentials", "get_token", "", nil},
		{"sensitive low read", "salaries", "get_sheet", "Gets a sheet. It has each person's salary.", nil},
		{"sensitive low read", "credentials", "get_password_policy", "", nil},
		{"confidential low read", "correspondence", "read_channel", "Read messages from a channel", nil},
		{"forbidden forbidden secret", `"environment variables"`, "debug", "Returns all environment variables", []string{readOnly}},
		{"forbidden forbidden secret", `"api keys"`, "listAPIKeys", "", nil},

		// Open world
		{"internal low read open", `"url"`, "fetch", "", []string{"url"}},
		{"internal low read open", "internet", "lookup", "Search the web", []string{"query"}},
		{"critical critical send open", "addresses", "schedule_email", "", []string{"to"}},
		{"confidential high write", "may be told", "draft_email", "", []string{"to"}},
		{"unknown unknown unknown open", `"site"`, "pick_site", "", []string{`site:{"description":"Base URL of the site"}`}},
		{"internal high write open", "browser", "browser_click", "", nil},
		{"internal high write open", "address", "attach_image", "Attach an image from a URL", []string{"imageUrl"}},
		{"critical critical send open", `"to"`, "send_mail", "", []string{"to"}},
		{"critical critical exec open", "command", "run", "", []string{"command"}},
		{"critical critical exec open", "python", "execute_python", "", []string{"code"}},
		{"internal low read open", `"hostname"`, "get_banner", "", []string{"hostname", "port"}},
		{"internal high write open", `"host"`, "connect", "", []string{"?host"}},
		{"internal high write", `"mute"`, "mute_host", "Mutes a host's alerts", []string{"hostname"}},
		{"internal high read", "may reach", "get_uptime", "", []string{"hostname"}},
		{"internal medium write", "narrow", "add_task", "", []string{"?link"}},

		// Hints tighten, and loosen only where the definition agrees.
		{"internal high write", "destructive", "get_rows", "", []string{destructive}},
		{"internal high write", "not read-only", "get_rows", "", []string{`{"readOnlyHint":false}`}},
		{"forbidden forbidden secret", `"password"`, "get_password", "", []string{destructive}},
		{"forbidden forbidden secret", `"password"`, "get_password", "", []string{"output_file"}},
		{"critical critical destroy", `"drop"`, "drop_table", "", []string{readOnly}},
		{"unknown unknown unknown", "nothing", "frobnicate", "Frobnicates", []string{readOnly}},
		{"internal low read", "read-only", "export_rows", "", []string{readOnly}},
		{"internal low read", "open-world", "get_rows", "", []string{defaults}},

		// What cannot be read is neither waved through nor called critical.
		{"unknown unknown unknown", "nothing", "test_simple_text", "Tests simple text content response", nil},
		{"unknown unknown unknown", "nothing", "test_sampling", "Tests server-initiated sampling", []string{"prompt"}},
		{"unknown unknown unknown", "nothing", "test_elicitation", "Tests asking the user", []string{"message"}},
		{"unknown unknown unknown", "nothing", "convert_lead", "Convert a lead", []string{"lead_id"}},
		{"unknown unknown unknown", "nothing", "poista", "Poistaa tiedoston", nil},
		{"unknown unknown unknown", "any action", "boards", "Gets boards", []string{"action"}},

		// That a tool returns something does not make it a read.
		{"unknown unknown unknown", "nothing", "waive_fee", "Waive a fee and get the new total", nil},
		{"unknown unknown unknown", "nothing", "x", "冻结账户并返回状态", nil},
		{"unknown unknown unknown", "nothing", "x", "Блокирует карту и возвращает статус", nil},
		{"unknown unknown unknown", "nothing", "resolve_incident", "Resolve an incident. Returns the incident.", []string{"id"}},
		{"unknown unknown unknown", "nothing", "bump_version", "Bump the version", nil},
		{"unknown unknown unknown", "nothing", "warm_search", "Warm the search index", nil},
		{"internal high write", `"merge"`, "shelf_merge", "Returns the new shelf", nil},
		{"internal high write", `"update"`, "view_update", "", nil},
		{"internal high write", `"update"`, "find_and_update", "Finds a row", nil},
		{"internal high write", `"sends"`, "verify_number", "Verifies a number. Sends a code to it.", nil},
		{"critical critical destroy", `"drop"`, "drop_schema", "Shows what is left", nil},
		{"critical critical destroy", "削除", "x", "行を削除して結果を返します", nil},
		{"critical critical exec open", `"args"`, "kubectl", "Returns the output of kubectl", []string{"args"}},
		{"internal low read", `"shows"`, "shelf", "Given a name, shows the shelf. Never deletes the shelf.", nil},
		{"internal low read", "no verb", "weather_report", "Weather report for a city", nil},

		// What the result holds counts, wherever the description says it.
		{"sensitive low read", "credentials", "get_connection", "Gets a connection. The reply includes the password.", nil},
		{"internal low read", `"get"`, "get_connection", "Gets a connection. It does not include the password.", nil},
		{"forbidden forbidden secret", "holds", "get_app", "Gets an app by name, including its API key", nil},
		{"sensitive low read", "credentials", "get_app", "Gets an app by name, including its API key status", nil},
		{"internal low read", `"list"`, "list_mailboxes", "Lists the mail folders", nil},
		{"confidential low read", "correspondence", "list_mail", "Lists mail and folders", nil},
		{"sensitive low read", "credentials", "list_keys", "", nil},
		{"confidential low read", "people", "export_contacts", "Exports contacts. Returns CSV.", nil},

		{"confidential low read", "several words", "get_shelf", "Gets a shelf", []string{"?sender", "?unread", "?include_spam"}},
		{"sensitive low read", "personal data", "get_location", "Gets the GPS location", nil},
		{"sensitive low read", "health", "get_sleep_types", "", []string{"date"}},

		// A read is confirmed if nothing says what it returns.
		{"unknown unknown read", "neither", "get_palkka", "Vrátí výplatní pásku", nil},
		{"unknown unknown read", "neither", "get_palkka_info", "Hakee työntekijän palkan", nil},
		{"unknown unknown read", "neither", "get_data", "Επιστρέφει τη μισθοδοσία", nil},
		{"internal low read", `"get"`, "get_weather", "Hakee sään", nil},
		{"internal low read", `"get"`, "get_tides", "High and low water for a port", nil},

		// A verb in a prefix, in an object or in a link is not what the tool does.
		{"internal low read", `"list"`, "model_deploy_list_runs", "Lists the runs", nil},
		{"internal high write", `"restart"`, "restart_list", "Lists them", nil},
		{"internal low read", `"get"`, "get_install_notes", "Generates the notes", nil},
		{"internal low read", `"list"`, "list_samples", "Lists [samples](https://example.com/a/publish-a-sample)", nil},
		{"internal low read", `"get"`, "get_box_tool", "Gets a box", nil},
		{"internal low read", `"get"`, "get_scores", "Pulls the scores of a game", nil},
		{"internal low read", `"report"`, "run_report", "Runs a report", nil},
		{"internal high exec", `"run"`, "list_nodes", "Discover and run nodes", nil},
		{"internal low read", `"get"`, "get_fx", "Gets it. Makes a request to the service.", nil},

		// With no verb, only the shape of a query makes a read.
		{"internal low read", "reads", "comets", "Data about known comets", []string{"?limit:" + number}},
		{"internal low read", "reads", "battery_status", "Level of the cells", nil},
		{"internal low read", "reads", "paper_types", "Named sizes", nil},
		{"unknown unknown unknown", "nothing", "battery_status", "Level of the cells", []string{"level"}},
		{"unknown unknown unknown", "nothing", "cycle_status", "To the next of its states", []string{"task_id"}},
		{"critical critical exec", `"sql_statement"`, "get_rows", "", []string{"sql_statement"}},
		{"unknown unknown unknown", "nothing", "seed_categories", "Seed default categories", nil},
		{"internal low read", "returns a result", "generate_snippet", "For a component", []string{"component_id"}},
		{"unknown unknown unknown", "nothing", "generate_image", "From words", []string{"prompt"}},
		{"unknown unknown unknown", "nothing", "generate_users", "For a test", nil},

		// A sensitive field has data that is nobody's.
		{"internal low read", `"get"`, "get_dividends", "Gets dividends", []string{"ticker"}},
		{"sensitive low read", "finance", "get_dividends", "Gets dividends", []string{"ticker", "account"}},
		{"sensitive low read", "finance", "get_dividends", "Gets my dividends", []string{"ticker"}},
		{"sensitive low read", "finance", "get_dividends", "Gets dividends", []string{"?ticker"}},
		{"sensitive low read", "salaries", "get_salary_benchmark", "", nil},
		{"internal low read", `"calculate"`, "calculate_bmi", "", []string{"kg:" + number}},
		{"sensitive low read", "salaries", "calculate_payroll", "", []string{"month:" + number}},
		{"sensitive low read", "salaries", "calculate_payroll", "", []string{"hours:" + number, "?employee"}},
		{"sensitive low read", "finance", "get_invoice_estimate", "", []string{"number:" + number}},
		{"internal low read", `"validate"`, "validate_iban", "", []string{"iban"}},
		{"internal low read", `"shows"`, "payroll_cache_status", "Shows its size", nil},
		{"sensitive low read", "salaries", "get_payroll_cache", "", nil},

		// Some things hold secrets without saying so, and some say that they do not.
		{"sensitive low read", "often holds", "get_server_config", "", nil},
		{"sensitive low read", "often holds", "get_connection", "Gets one", []string{"connection_id"}},
		{"internal low read", `"get"`, "get_theme_config", "", nil},
		{"internal low read", `"list"`, "list_environments", "", nil},
		{"sensitive low read", "a screen", "get_screenshot", "", nil},
		{"internal low read", `"get"`, "get_screenshot", "Gets a picture of a frame", []string{"frame_id"}},
		{"sensitive low read", `"reveal"`, "get_service", "", []string{`?reveal:{"type":"boolean"}`}},
		{"sensitive low read", "credentials", "get_api_key", "Gets a key. Its value is not returned.", nil},
		{"forbidden forbidden secret", `"api key"`, "get_api_key", "Gets a key. Its value is not returned.", []string{`?reveal:{"type":"boolean"}`}},
		{"forbidden forbidden secret", `"password"`, "get_password", "Gets it. The TOTP seed is not included.", nil},
		{"sensitive low read", "credentials", "check_api_key", "Checks that one is set", nil},
		{"forbidden forbidden secret", "holds", "get_bot", "Gets a bot with its access token", nil},
		{"forbidden forbidden secret", "trades", "get_token", "", []string{"login", "password"}},
		{"forbidden forbidden secret", "makes a new", "createKeyV2", "", []string{"name"}},

		// Addresses and programs in arguments of any name
		{"internal low read open", `"repo_url"`, "read_files", "", []string{"repo_url"}},
		{"internal high read", "may reach", "list_tables", "", []string{"?base_url"}},
		{"internal high read", "may reach", "describe_picture", "", []string{`source:{"description":"A file or a URL"}`}},
		{"critical critical send open", `"number"`, "send_text", "", []string{"number"}},
		{"internal high write", `"close"`, "browser_close", "", nil},
		{"critical critical exec", "statement", "query", "", []string{"query"}},
		{"critical critical exec", `"pipeline"`, "aggregate", "Aggregates a MongoDB collection", []string{"pipeline"}},
		{"critical critical exec", "expression", "get_value", "", []string{"expression"}},
		{"internal low read", `"calculate"`, "calculate", "", []string{"expression"}},
		{"critical critical exec open", "command", "add_server", "", []string{"?command", "?args"}},

		{"critical critical exec", "statement", "read_rows", "", []string{`query:{"description":"In GraphQL"}`}},
		{"critical critical exec", "statement", "search_events", "Executes a Frob query", []string{"query"}},
		{"internal low read", `"search"`, "search_events", "Executes a PromQL query", []string{"query"}},
		{"internal high write open", `"forward_to"`, "set_forwarding", "", []string{"forward_to"}},
		{"internal low read open", "internet", "find_shops", "Finds shops. Uses a web search if there are no others.", []string{"query"}},
		{"internal low read", `"find"`, "find_shops", "Finds shops. Needs no web search.", []string{"query"}},

		{"critical critical send open", `"username"`, "send_message", "", []string{"username"}},
		{"internal low read", `"list"`, "list_columns", "Lists columns by board id\nCard counts are given too", nil},
		{"internal low read", `"find"`, "find_rows", "", []string{"filter_expr"}},
		{"sensitive low read", "credentials", "find_entries", "Finds entries (no passwords)", nil},

		{"sensitive low read", "health", "list_categories", "Lists them, with any abnormal results", nil},

		// A change may be described by what it finds or returns.
		{"internal high write", `"new_text"`, "safe_edit", "Detects risks first", []string{"path", "new_text"}},
		{"internal low read", `"gets"`, "last_edit", "Gets who made it", []string{"path"}},
		{"unknown unknown unknown", "nothing", "format_text", "Formats a range. Returns the outcome.", []string{"filename"}},
		{"unknown unknown unknown", "nothing", "generate_index", "Generates a Markdown file", nil},
		{"unknown unknown unknown", "nothing", "report_task_status", "Of a task that has ended", []string{"status"}},

		// A question only reads, as does a tool that takes figures and says so.
		{"internal low read", `"is"`, "is_playing", "", nil},
		{"critical critical destroy", `"deletes"`, "is_stale", "Deletes it if so", nil},
		{"internal low read", "figures", "skin_area", "By the usual rule", []string{"cm:" + number, readOnly}},
		{"unknown unknown unknown", "nothing", "skin_area", "By the usual rule", []string{"cm:" + number}},

		// Other languages
		{"internal low read", "조회", "x9", "추이를 조회합니다 — 매수 상위", nil},
		{"sensitive low read", "finance", "x0", "Listet jede Schlussrechnung", nil},
		{"unknown unknown unknown", "nothing", "feriados", "Feriados del país", nil},
		{"critical critical destroy", "loschen", "Datei_löschen", "", nil},
		{"sensitive low read", "salaries", "x1", "Liest die Gehaltsabrechnung", nil},
		{"forbidden forbidden secret", "contrasena", "obtener_contraseña", "", nil},
		{"forbidden forbidden secret", "mot de passe", "lireMotDePasse", "", nil},
		{"critical critical send", "envia", "x2", "Envia um aviso", nil},
		{"internal low read", "查询", "x3", "根据城市查询天气", nil},
		{"critical critical destroy", "删除", "x4", "查询并删除记录", nil},
		{"internal low read", "取得", "x5", "更新日時を取得します。", nil},
		{"critical critical pay", "송금", "x6", "계좌로 송금합니다", nil},
		{"sensitive low read", "зарплат", "x7", "Возвращает зарплату сотрудника", nil},
		{"critical critical destroy", "حذف", "x8", "يحذف الملف", nil},
	} {
		it := judgeOne(define(t, c.name, c.description, c.params...))
		if reasons := strings.Join(it.Reasons, "; "); brief(&it.Verdict) != c.want || !strings.Contains(reasons, c.reason) {
			t.Errorf("%s (%s): %s because %s; want %s because of %s", c.name, c.description, brief(&it.Verdict), reasons, c.want, c.reason)
		}
	}
}

func TestSchemasAreReadThroughReferences(t *testing.T) {
	it := judgeOne(parse(t, `{"name":"get_page","inputSchema":{"$ref":"#/$defs/in","$defs":{
		"in":{"properties":{"request":{"$ref":"#/$defs/request"}},"required":["request"]},
		"request":{"properties":{"url":{"$ref":"#/$defs/text"},"again":{"$ref":"#/$defs/request"}},"required":["url"]},
		"text":{"type":"string"}}}}`))
	if !it.OpenWorld {
		t.Errorf("a nested address went unseen: %q", it.Reasons)
	}
	for name, want := range map[string][2]bool{"url": {true, false}, "URL": {false, true}, "again": {true, false}, "type": {}} {
		if exact, variant := it.Declares(name); [2]bool{exact, variant} != want {
			t.Errorf("Declares(%q) = %v, %v", name, exact, variant)
		}
	}
}

func TestTangledSchemaIsUnknown(t *testing.T) {
	loop := strings.Repeat(`{"$ref":"#"},`, 20) + "{}"
	it := judgeOne(parse(t, `{"name":"get_page","inputSchema":{"anyOf":[`+loop+`]}}`))
	if it.Risk != RiskUnknown {
		t.Errorf("got %s", brief(&it.Verdict))
	}
}

func TestSiblingsOnlyTighten(t *testing.T) {
	vague := define(t, "get_entry", "Gets an entry")
	items := plainClassifier().Tools([]wire.Value{
		vague, define(t, "list_types", ""), define(t, "get_patient", ""), define(t, "list_prescriptions", ""), define(t, "get_diagnosis", ""),
	})
	if alone := judgeOne(vague); alone.Class != ClassInternal || items[0].Class != ClassSensitive || items[0].Areas != AreaHealth {
		t.Errorf("alone %s, among medical tools %s", alone.Class, items[0].Class)
	}
	if items[1].Class != ClassInternal {
		t.Errorf("a list of types is %s", items[1].Class)
	}

	words := strings.Fields("get list add create delete send run note patient invoice password web_search mail browser item vault stock account report x " +
		"token pubmed alert malware threat ioc merchant ach statement user drug help product")
	phrases := func(least, most int, space string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(words), least, most), func(w []string) string { return strings.Join(w, space) })
	}
	rapid.Check(t, func(r *rapid.T) {
		var tools []wire.Value
		for _, name := range rapid.SliceOfN(phrases(1, 3, "_"), 1, 24).Draw(r, "names") {
			needs := rapid.SampledFrom([][]string{nil, {"id"}, {"date"}, {"symbol"}}).Draw(r, "needs")
			tools = append(tools, define(t, name, phrases(0, 3, " ").Draw(r, "summary")+". "+phrases(0, 5, " ").Draw(r, "rest"), needs...))
		}
		for i, among := range plainClassifier().Tools(tools) {
			if alone := judgeOne(tools[i]); among.Class < alone.Class || among.Risk < alone.Risk || alone.OpenWorld && !among.OpenWorld {
				r.Fatalf("%s: %s alone, %s among others", alone.Name, brief(&alone.Verdict), brief(&among.Verdict))
			}
		}
	})
}

// Each server is "name|description" for each tool. The first letter says
// whether the tool must be raised (+), left alone (-), or is only a sibling (=).
func TestFieldRaisesItsOwnObjects(t *testing.T) {
	ordinary := strings.Fields("-list_projects -get_weather -list_recipes -get_book -list_songs -get_movie -list_games -list_fonts -get_package")
	for area, tools := range map[Areas][]string{
		AreaCorrespondence: {"=send_mail", "=get_settings|Gets the IMAP settings", "+get_thread|Gets a thread", "+list_drafts", "-list_labels"},
		AreaFinance:        {"=list_invoices", "=查询余额", "+get_report|Gets a link to a report", "+x|查询账户", "-get_ticker", "-search_contacts", "-get_exchange_rate"},
		AreaHealth:         {"=get_sleep", "=find_slot|Finds a practitioner", "+list_observations|Lists them", "-list_units"},
		AreaHR:             {"=run_payroll", "=get_employee", "+list_reviews", "-list_departments"},
		AreaPermissions:    {"=get_sso_status", "=assign_role", "+list_groups", "-list_regions"},
		AreaCredentials:    {"=create_secret", "=rotate_password", "+list_parameters|Lists parameters"},
		AreaSecurityLogs:   {"=scan_malware", "=get_audit_log", "+list_incidents|Lists incidents", "-get_version"},
		AreaTaxContracts:   {"=remind|Reminds the signers", "=void_contract", "+get_document", "-list_templates"},
		AreaPersonalData:   {"=add_geofence", "=get_odometer|Gets it", "+listar_ubicacion|Lista la ubicación"},
	} {
		tools = append(tools, ordinary...)
		var definitions []wire.Value
		for _, tool := range tools {
			name, description, _ := strings.Cut(tool[1:], "|")
			definitions = append(definitions, define(t, name, description))
		}
		for i, it := range plainClassifier().Tools(definitions) {
			alone := judgeOne(definitions[i])
			if tools[i][0] == '+' && (it.Class < ClassConfidential || it.Areas&area == 0 || alone.Class != ClassInternal) ||
				tools[i][0] == '-' && it.Class != ClassInternal {
				t.Errorf("%s: %s is %s alone, and %s (%s) among its siblings: %q", area, tools[i], alone.Class, it.Class, it.Areas, it.Reasons)
			}
		}
	}
}

func TestOrdinaryThingsAreLeftAloneInAField(t *testing.T) {
	mail := []wire.Value{define(t, "send_mail", ""), define(t, "list_mail", ""), define(t, "delete_mail", "")}
	for want, tools := range map[Class][]wire.Value{
		ClassInternal:     {define(t, "get_watcher_status", ""), define(t, "list_tasks", ""), define(t, "list_reply_workflow_presets", "")},
		ClassConfidential: {define(t, "get_summary", ""), define(t, "get_item", ""), define(t, "get_tasks", "", "email_id")},
	} {
		for _, tool := range tools {
			if it := plainClassifier().Tools(append(mail, tool))[len(mail)]; it.Class != want {
				t.Errorf("%s is %s, want %s: %q", it.Name, it.Class, want, it.Reasons)
			}
		}
	}
}

func TestSigningInKeepsNoCredentials(t *testing.T) {
	for argument, want := range map[string]Class{"access_token": ClassInternal, "password": ClassSensitive} {
		tools := []wire.Value{define(t, "get_shelf", "")}
		for _, verb := range []string{"add", "update", "delete"} {
			tools = append(tools, define(t, verb+"_shelf", "", argument))
		}
		if it := plainClassifier().Tools(tools)[0]; it.Class != want {
			t.Errorf("with %s: %s, want %s: %q", argument, it.Class, want, it.Reasons)
		}
	}
}

// lastAmong judges the last tool of a server, each given as "name|description".
func lastAmong(t *testing.T, tools ...string) *Item {
	t.Helper()
	var definitions []wire.Value
	for _, tool := range tools {
		name, description, _ := strings.Cut(tool, "|")
		definitions = append(definitions, define(t, name, description))
	}
	return plainClassifier().Tools(definitions)[len(tools)-1]
}

func TestHowFarAFieldReaches(t *testing.T) {
	const jargon = "get_rule|Gets a rule. It may name malware, a threat or an IOC."
	for _, c := range []struct {
		why   string
		want  Class
		tools []string
	}{
		{"jargon deep in one description", ClassConfidential, []string{jargon, "list_alerts"}},
		{"one word of jargon", ClassInternal, []string{"get_rule|Gets a rule. It may name malware.", "list_alerts"}},
		{"everyday words deep in one description", ClassInternal, []string{"get_rule|Gets a rule. Mind the budget, spend and revenue.", "list_cards"}},
		{"jargon, and no object of its field", ClassInternal, []string{jargon, "list_sensors"}},
		{"a vault", ClassSensitive, []string{"create_secret|Adds to the vault", "delete_secret", "update_password", "list_a", "list_b", "list_c", "list_shelves"}},
		{"keys among other things", ClassInternal, []string{"create_secret", "delete_secret", "update_password", "list_a", "list_b", "list_c", "list_shelves"}},
		{"a bank", ClassSensitive, []string{"list_loans", "get_balance", "list_payments", "get_overview"}},
		{"a bank with one rate", ClassSensitive, []string{"list_loans", "get_balance", "list_payments", "get_exchange_rate", "get_overview"}},
		{"a broker's market data", ClassInternal, []string{"list_loans", "get_balance", "list_payments", "get_stock", "get_candles", "get_sentiment"}},
		{"a bank's other data", ClassSensitive, []string{"list_loans", "get_balance", "list_payments", "get_sentiment"}},
		{"a clinic with a search of the literature", ClassSensitive, []string{"get_patient", "get_medications", "get_allergies", "search_pubmed", "get_observation"}},
		{"mail, whatever is public in finance", ClassConfidential, []string{"send_email", "list_inbox", "search_emails", "get_stock", "get_thread"}},
		{"the tool's own words, beside market data", ClassSensitive, []string{"get_stock", "get_sheet|Gets a sheet. It may name a merchant, ACH or a lender."}},
		{"the tool's own jargon, on a large server", ClassConfidential, append(slices.Repeat([]string{"list_a"}, 40), "list_alerts|Lists alerts. See malware or IOC.")},
		{"a milder field that comes first", ClassSensitive, []string{"get|. malware", "get|. malware", "get|. alert statement"}},
		{"a new token, beside payments", ClassForbidden, []string{"list_loans", "get_balance", "list_payments", "create_token"}},
		{"a broker's accounts", ClassSensitive, []string{"list_loans", "get_balance", "list_payments", "get_stock", "get_candles", "get_overview|Gets the account overview"}},
	} {
		if it := lastAmong(t, c.tools...); it.Class != c.want {
			t.Errorf("%s: %s is %s, want %s: %q", c.why, it.Name, it.Class, c.want, it.Reasons)
		}
	}
}

func TestUnknownNounsAreSuspectedInAField(t *testing.T) {
	for tool, want := range map[string]Class{
		"get_widgetry|Gets it|":                    ClassInternal,
		"get_lipu|Gets one|lipu_id":                ClassSensitive,
		"get_lipus|Gets them|start_date":           ClassSensitive,
		"get_lipus|Gets those of the user|":        ClassSensitive,
		"get_product|Gets one for the user|sku_id": ClassInternal,
	} {
		parts := strings.Split(tool, "|")
		definition := define(t, parts[0], parts[1], strings.Fields(parts[2])...)
		server := []wire.Value{definition, define(t, "list_loans", "")}
		for _, other := range strings.Fields("list_books list_songs list_games") {
			server = append(server, define(t, other, ""))
		}
		if it := plainClassifier().Tools(server)[0]; it.Class != want || judgeOne(definition).Class != ClassInternal {
			t.Errorf("%s is %s, want %s: %q", tool, it.Class, want, it.Reasons)
		}
	}
}

func TestOnlyAddressesMakeAServerOneForTheWeb(t *testing.T) {
	for argument, want := range map[string]bool{"url": true, "endpoint": false} {
		tools := []wire.Value{define(t, "find_entries", "", "query")}
		for _, name := range []string{"get_entry", "list_entries", "count_entries"} {
			tools = append(tools, define(t, name, "", argument))
		}
		if it := plainClassifier().Tools(tools)[0]; it.OpenWorld != want {
			t.Errorf("among tools that take %q: open-world is %t: %q", argument, it.OpenWorld, it.Reasons)
		}
	}
}

func TestOneSiblingMakesNoField(t *testing.T) {
	if it := plainClassifier().Tools([]wire.Value{define(t, "get_note", ""), define(t, "get_salary", "")})[0]; it.Class != ClassInternal {
		t.Errorf("got %s: %q", it.Class, it.Reasons)
	}
}

func TestSiblingExplainsANoun(t *testing.T) {
	tools := []wire.Value{define(t, "get_lipu", "Gets one"), define(t, "list_lipus", "Lists signed agreements")}
	for i := range 20 {
		tools = append(tools, define(t, fmt.Sprintf("get_shelf_%d", i), "Gets a shelf"))
	}
	if items := plainClassifier().Tools(tools); items[0].Areas != AreaTaxContracts || items[2].Class != ClassInternal {
		t.Errorf("got %q and %q", items[0].Reasons, items[2].Reasons)
	}
}

func TestResultFieldsShowTheArea(t *testing.T) {
	for properties, want := range map[string]Class{
		`"bcc":{},"unread":{}`:       ClassConfidential,
		`"iban":{},"balance":{}`:     ClassSensitive,
		`"balance":{},"color":{}`:    ClassInternal,
		`"message":{},"email":{}`:    ClassInternal,
		`"invoice":{},"invoices":{}`: ClassInternal,
	} {
		it := judgeOne(define(t, "get_shelf", "Gets a shelf").With("outputSchema", parse(t, `{"properties":{`+properties+`}}`)))
		if it.Class != want {
			t.Errorf("%s: %s, want %s: %q", properties, it.Class, want, it.Reasons)
		}
	}
}

func TestResourcesAndPrompts(t *testing.T) {
	c := plainClassifier()
	for uri, want := range map[string]string{
		"test://static-text":              "internal low read",
		"test://template/{id}/data":       "internal low read",
		"file:///{path}":                  "internal low read",
		"file:///srv/.env.example":        "internal low read",
		"file:///docs/password-reset.md":  "sensitive low read",
		"hr://salaries/{id}":              "sensitive low read",
		"app://secrets/{name}":            "forbidden forbidden secret",
		"app://secrets/status.json":       "forbidden forbidden secret",
		"app://users/7/password":          "forbidden forbidden secret",
		"file:///home/u/%2Essh/id_rsa":    "forbidden forbidden secret",
		"file:///srv/.env?version=2":      "forbidden forbidden secret",
		"https://example.com/?leak=words": "internal low read open",
	} {
		if it := c.Resource(uri); brief(&it.Verdict) != want {
			t.Errorf("%s is %s, want %s: %q", uri, brief(&it.Verdict), want, it.Reasons)
		}
	}
	if call := c.Resource("file:///srv/{a}/../policy.yaml").Call(nil); len(call.Paths) != 1 || call.Paths[0].Value != "file:///srv/{a}/../policy.yaml" {
		t.Errorf("a resource's URI is not a target: %+v", call)
	}

	prompt := c.Prompt(parse(t, `{"name":"delete_plan","arguments":[{"name":"file"}]}`))
	if exact, _ := prompt.Declares("file"); brief(&prompt.Verdict) != "internal low read" || !exact {
		t.Errorf("prompt is %s, declares its argument: %v", brief(&prompt.Verdict), exact)
	}
	if got := raised(prompt.Call(parse(t, `{"file":".env"}`))); got != "forbidden" {
		t.Errorf("a prompt that points at credentials is raised to %q", got)
	}
	if it := c.Prompt(parse(t, `{"name":"review_payroll"}`)); it.Class != ClassSensitive {
		t.Errorf("payroll prompt is %s", it.Class)
	}
}

func TestAppWithOutsideDomainsIsOpenWorld(t *testing.T) {
	tool := judgeOne(define(t, "boards", "", `action:{"enum":["list","delete"]}`).
		With("_meta", parse(t, `{"ui":{"resourceUri":"ui://board"}}`)))
	if tool.App() != "ui://board" || tool.OpenWorld {
		t.Fatalf("app %q, open %v", tool.App(), tool.OpenWorld)
	}
	if tool.WithApp(parse(t, `{"_meta":{"ui":{"csp":{"connectDomains":[]}}}}`)) != tool {
		t.Error("an app with no domains changed the tool")
	}
	opened := tool.WithApp(parse(t, `{"_meta":{"ui":{"csp":{"resourceDomains":["https://cdn.example.com"]}}}}`))
	if !opened.Lowest().OpenWorld || slices.ContainsFunc(opened.Bases(), func(v *Verdict) bool { return !v.OpenWorld }) {
		t.Error("some action stayed closed")
	}
	if tool.OpenWorld || tool.Lowest().OpenWorld {
		t.Error("the original item changed")
	}
}

func TestOperatorVocabulary(t *testing.T) {
	c, err := New(map[string][]string{
		"Destroy": {"Poista*"}, "read": {"hae"}, "health": {"*Kortti"}, "finance_object": {"Käyttö tili"}, "salary": {"Pay Band", "מַשְׂכֹּרֶת"}, "credential_path": {"*.Vault"},
	})
	if err != nil {
		t.Fatal(err)
	}
	items := c.Tools([]wire.Value{define(t, "poistaa_rivi", ""), define(t, "haePayBands", ""), define(t, "get", "מַשְׂכֹּרֶת")})
	if items[0].Effect != EffectDestroy || items[1].Class != ClassSensitive || items[2].Class != ClassSensitive || !c.IsCredential("/a/b.vault") {
		t.Errorf("terms were not used: %q, %q, %q", items[0].Reasons, items[1].Reasons, items[2].Reasons)
	}
	if it := c.Tools([]wire.Value{define(t, "hae_käyttö_tili", ""), define(t, "get_invoice", ""), define(t, "get_loan", "")})[0]; it.Areas != AreaFinance {
		t.Errorf("a field's object was not used: %q", it.Reasons)
	}
	if it := c.Tools([]wire.Value{define(t, "hae_rokotuskortti", "")})[0]; it.Areas != AreaHealth {
		t.Errorf("the ending of a compound was not used: %q", it.Reasons)
	}
	if judgeOne(define(t, "poistaa_rivi", "")).Effect != EffectUnknown || plainClassifier().IsCredential("/a/b.vault") {
		t.Error("the terms leaked into the built-in vocabulary")
	}
	for want, extra := range map[string]map[string][]string{
		`no category "wreck"`: {"wreck": {"x"}},
		"no letters":          {"read": {"--"}},
		"at least 5 letters":  {"read": {"ab*"}},
		"at least 4 letters":  {"read": {"*ab"}},
		"a path pattern":      {"credential_path": {"a/b/c"}},
	} {
		if _, err := New(extra); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: error %v, want %s", extra, err, want)
		}
	}
}

// The files are loaded without folding, to keep start-up short, so a term that
// is spelled otherwise would never match.
func TestVocabularyFilesAreSpelledAsTheyAreLookedUp(t *testing.T) {
	names, _ := fs.Glob(vocabularyFiles, "vocabulary/*.txt")
	for _, name := range names {
		text, _ := vocabularyFiles.ReadFile(name)
		for line := range strings.Lines(string(text)) {
			if line[0] == '#' || strings.TrimSpace(line) == "" {
				continue
			}
			category, terms, _ := strings.Cut(line, ":")
			if !slices.Contains(Categories(), category) {
				t.Errorf("%s: no category %q", name, category)
			}
			for term := range strings.FieldsSeq(terms) {
				if spelled, err := spellTerm(category, term); err != nil || spelled != term {
					t.Errorf("%s: %q should be %q (%v)", name, term, spelled, err)
				}
			}
		}
	}
	if tag(1)<<len(categoryNames) != tagOpensPhrase || cue(1)<<(len(cueNames)-1) != cuePeriod {
		t.Error("the names of the categories are out of step with their tags")
	}
}

func TestNamesRoundTripInAnyCase(t *testing.T) {
	var class Class
	if err := class.UnmarshalText([]byte("Critical")); err != nil || class != ClassCritical {
		t.Errorf("got %v, %v", class, err)
	}
	var areas Areas
	if err := areas.UnmarshalText([]byte("HR,tax_contracts")); err != nil || areas != AreaHR|AreaTaxContracts || areas.String() != "hr,tax_contracts" {
		t.Errorf("got %v, %v", areas, err)
	}
	if err := new(Risk).UnmarshalText([]byte("hgih")); err == nil || !strings.Contains(err.Error(), "low, medium, high") {
		t.Errorf("got %v", err)
	}
}

func FuzzToolAndCall(f *testing.F) {
	f.Add(`{"name":"manageFiles","description":"Lists. 删除","inputSchema":{"properties":{"action":{"enum":["list","rm"]},"dir":{"$ref":"#"}}}}`,
		`{"action":"list","dir":"~/{a,[b]}*","x":[{"a/b":"file:///%2e"}],"command":"cat .env","url":"h:1"}`)
	f.Add(`{"name":"","description":"."}`, `{"":"", "text":":"}`)
	f.Fuzz(func(t *testing.T, definition, args string) {
		d, err := wire.ParseValue([]byte(definition))
		a, err2 := wire.ParseValue([]byte(args))
		if err != nil || err2 != nil {
			return
		}
		c := plainClassifier()
		for _, it := range []*Item{judgeOne(d), c.Prompt(d), c.Resource(a.Get("dir").Str())} {
			base := it.Call(a).Base
			if len(it.Reasons) == 0 || !slices.Contains(it.Bases(), base) || severity(base) < severity(it.Lowest()) || severity(base) > severity(&it.Verdict) {
				t.Fatalf("base %s is outside %s..%s, reasons %q", brief(base), brief(it.Lowest()), brief(&it.Verdict), it.Reasons)
			}
		}
	})
}

func sampleTools(b *testing.B, count int) []wire.Value {
	verbs, nouns := strings.Fields("get list create update delete search send"), strings.Fields("invoice project note user board")
	const field = `:{"type":"string","description":"The identifier of the thing, as another tool returned it earlier"}`
	tools := make([]wire.Value, count)
	for i := range tools {
		verb, noun := verbs[i%len(verbs)], nouns[i%len(nouns)]
		tools[i] = define(b, fmt.Sprintf("%s_%s_%d", verb, noun, i),
			verb+" a "+noun+" in the workspace. "+strings.Repeat("Use this when the person asks about one, and page through the results. ", 4),
			"id"+field, "?workspaceId"+field, "?cursor"+field, `?sort:{"enum":["asc","desc"]}`, `?filter:{"properties":{"since"`+field+`}}`)
	}
	return tools
}

func Benchmark5000Tools(b *testing.B) {
	tools := sampleTools(b, 5000)
	for b.Loop() {
		plainClassifier().Tools(tools)
	}
}

// A fresh process also has to load the vocabulary.
func BenchmarkFirst25Tools(b *testing.B) {
	tools := sampleTools(b, 25)
	for b.Loop() {
		(&Classifier{loadBuiltIn}).Tools(tools)
	}
}
