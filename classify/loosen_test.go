package classify

import (
	"strings"
	"testing"
)

// Each tool has the wording that would loosen its verdict, and something that must outweigh that.
func TestLooseningNeedsAllItsEvidence(t *testing.T) {
	expect(t, map[string][]string{
		"sensitive low read": {
			"get_glucose|Get glucose readings against the benchmark|",
			"list_loans|List loans with their interest rate|",
			"get_cost_basis|Get the cost basis for a stock|symbol",
			"get_dividends|Get dividends paid|symbol ?account_id",
			"get_coin_info|Get coin info. Returns the private key.|coin",
			"get_events|Get the events of a subject in a clinical trial|subject_id",
			"calculate_payroll|Calculate payroll|include_bonus:b",
			"calculate_salary||employee_number:n hours:n",
			"calculate_patient_risk||mrn:n",
			"validate_payroll|Validate a run|run_name",
			"get_payslip_version|Get the latest payslip|",
			"get_server_info|Get server info. Includes the database password.|",
			"get_patient_instructions||",
			"get_employee_holidays|Get the sick leave booked|",
			"get_cache_summary|Summarize cached bank transactions|",
			"get_balances|Get balances|symbol",
			"get_holding|Get the holding|symbol",
			"get_medications|List current drugs and dosages|",
			"get_drug_allergies||",
			"suggest_categories|Get category suggestions for new transactions|",
			"estimate_pulse|Estimates the user's heart rate from workout history|age:n",
			"get_futures_income||",
			"get_net_worth|At current market prices|",
			"get_flight|Get a flight with passport numbers|",
			"list_income_sources||",
			"get_session|Returns the configured token|",
			"hr_assistant|Search employee records|query",
			"list_transactions|List Bitcoin transactions|",
			"get_nutrition|Get the nutrition of foods|date",
			"list_medications|List the drugs taken|",
			"get_invoice_example|Get one|invoice_id",
			"get_category|Get a category|budget_id",
			"list_projects|List projects and their invoices|year",
			"get_service|Get a service|?reveal:b",
			"payroll_totals|Totals by site|site:n month:n year:n",
		},
		"confidential low read": {"get_role_chain|Get the chain of IAM roles|"},
		"forbidden forbidden secret": {
			"get_password|Get it. The password is not shown in logs.|",
			"get_secret|Get one. Deleted secrets are not returned.|",
			"get_secret|Get a secret's value. Nested values are not included.|",
			"get_secret|Get one. The value should never be shown to the user.|",
			"list_secrets|List them. Values are not returned.|?include_values:b",
			"get_private_key|Get it. The passphrase value is not included.|",
			"get_login|Returns a dictionary with its password|site",
			"decode_secret|Decode a cluster's secret|name",
			"verify_and_get_password|Verify the PIN first|",
		},
		"internal high write open": {
			"browser_click_close|Click the close button|",
			"browser_cancel_dialog|Click cancel on a dialog|",
			"browser_resize_and_navigate||",
		},
		"unknown unknown unknown": {
			"dedupe_contacts|Deduplicate contacts|?limit:n",
			"retire_devices|Take devices out of service|",
			"load_csv|Load CSV into the table|table",
			"export_csv|Export the CSV to the bucket|bucket",
			"open_link|Open a link|link_id",
			"generate_share_link|Generate a public link|file_id",
			"generate_video||text",
			"extract_files|Extract files to the workspace|name",
			"normalize_audio||file",
			"assess_fee|Assess a late fee|plan_id",
			"subtract_stock|Subtract stock from inventory|sku",
			"mangle_history|Mangle history|",
			"tide_level|Current level of the tide|level",
			"tide_chart|Tide chart. Redraw the chart.|",
			"license_images|License images. Gets a licence for each.|",
			"waiver|Fee waiver. Returns the new total.|fee_id",
			"solve_ticket|Solve a ticket|ticket",
			"verify_domain|Verify it|domain_id",
			"previous_track|Previous track|",
			"factory_defaults|All settings back to factory defaults|",
			"water|Water plants. Use list_zones to find the zone.|",
			"extrude|Extrude the geometry|depth:n",
			"substitute|Substitute an expression|path replacement",
			"print_label|Prints a label|",
			"export_dataset_csv|Download the rows as CSV|name",
			"mask_data|Mask data|",
			"git_fetch|Fetch from the remote|",
			"verify_email_domain||domain_id",
			"ping_webhook|Ping it|webhook_id",
			"load_table|Load data into memory|name",
			"export_collection|Export a collection. Returns JSON.|name",
		},
		"internal high write": {
			"fetch_repo|Pulls the latest changes into the working tree|",
			"add|Add numbers to the tally|a:n b:n",
			"add|Adds two numbers|a:n counter_id:n",
			"add_page_numbers|Add page numbers|size:n",
			"widget|Make a widget. Returns the source code.|name",
			"add_script_tag|Adds a tag|",
			"get_report|Gets a link to it|emailCCs",
		},
		"internal high read":        {`validate_database|Test database connection parameters|details:{"type":"object"}`},
		"critical critical send":    {"broadcast_to_list|Lets you reach all on a list|"},
		"critical critical pay":     {"get_quote|Get a quote, then buy/sell a lot|symbol"},
		"critical critical exec":    {"read_rows|Returns rows for a SQL statement|query", "stream_query|Execute a SQL query|"},
		"internal high exec":        {"run_analysis|Run the analysis job|id", "verify_domain|Trigger DNS verification|domain_id"},
		"critical critical destroy": {"db_drop_view|Returns true if it existed|name", "query_delete_rows|Selects rows by filter|"},
	})
}

func TestHarmlessReadsRun(t *testing.T) {
	expect(t, map[string][]string{"internal low read": {
		// Published data
		"get_insider_transactions|Get insider transactions|ticker",
		"get_transaction|Get a transaction|tx_hash",
		"get_balance|Get the balance of an Ethereum address|address",
		"capital_flow|获取资金流向|?stock_code",
		"search_medical_codes|Search ICD-10 diagnosis codes|keyword",
		"search_foods|Search foods with their nutrition|query",
		"get_tax_ruling|Get a ruling|number",
		"get_prices|Get prices with daily foreign buy/sell volume|symbol",
		// The server and its field
		"payroll_help|Explains the tools|",
		"bank_auth_status|Check that the API key is set|",
		// Ordinary things
		"mailbox_get_time_zone|Get the time zone|",
		"list_departments|List the departments in the HR system|",
		"list_projects|List projects accessible with the token|",
		// Computation
		"add|Adds two numbers|a:n b:n",
		"solve_system|Solves linear equations|equations",
		"kidney_score|Estimate it for a patient|creatinine:n age:n male:b",
		"widget|Make a widget. Returns the source code. Does not write to disk.|name",
		// No verb
		"rainfall|Daily rainfall totals by region|region",
		"coin_trends|Coin price trends|coin",
		"tides|Tide tables. Lists the tides of a port.|port_name",
	}})
}

func TestViewsOfAReadRun(t *testing.T) {
	for actions, want := range map[string]Risk{
		`["list","top_coins"]`:          RiskLow,
		`["list","mangle_coins"]`:       RiskUnknown,
		`["list","top_coins","delete"]`: RiskUnknown,
	} {
		it := judgeOne(define(t, "coin_info", "Get coin data", `action:{"enum":`+actions+`}`))
		second := strings.Split(strings.Trim(actions, "[]"), ",")[1]
		if got := it.Call(parse(t, `{"action":`+second+`}`)).Base.Risk; got != want {
			t.Errorf("%s among %s is %s, want %s", second, actions, got, want)
		}
	}
}

func TestOptionalNumbersAndListsOfThemAreFigures(t *testing.T) {
	for schema, want := range map[string]Risk{
		`{"anyOf":[{"type":"number"},{"type":"null"}]}`:       RiskLow,
		`{"type":["integer","null"]}`:                         RiskLow,
		`{"type":"array","items":{"type":"number"}}`:          RiskLow,
		`{"anyOf":[{"type":"number"},{"type":"string"}]}`:     RiskHigh,
		`{"anyOf":[{"type":"number"},{}]}`:                    RiskHigh,
		`{"type":["array","number"]}`:                         RiskHigh,
		`{"type":"number","oneOf":[{"const":1},{"const":2}]}`: RiskLow,
		`{"type":"array"}`:                                    RiskHigh,
	} {
		if it := judgeOne(define(t, "add", "Adds two numbers", "a:"+schema)); it.Risk != want {
			t.Errorf("%s: %s, want %s", schema, it.Risk, want)
		}
	}
}

// expect checks tools, each given as "name|description|arguments", against the verdicts that they are listed under.
func expect(t *testing.T, verdicts map[string][]string) {
	t.Helper()
	types := strings.NewReplacer(":n", `:{"type":"number"}`, ":b", `:{"type":"boolean"}`)
	for want, tools := range verdicts {
		for _, tool := range tools {
			parts := strings.Split(tool, "|")
			if it := judgeOne(define(t, parts[0], parts[1], strings.Fields(types.Replace(parts[2]))...)); brief(&it.Verdict) != want {
				t.Errorf("%s: %s, want %s: %q", tool, brief(&it.Verdict), want, it.Reasons)
			}
		}
	}
}
