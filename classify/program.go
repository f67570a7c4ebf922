package classify

import (
	"slices"
	"strings"
)

// judgeProgram finds tools that run what the caller writes. No wording lowers
// them: a "read-only" query is only as read-only as the server's parser.
func (e *evidence) judgeProgram(v *Verdict, d deed) {
	runs := d.is(tagRun) || e.name.has(tagRun) && !d.is(tagRead)
	language, named := e.mentions(tagShell | tagCode)
	shell := e.takes(tagShell)
	args := e.param(func(p *param) bool { return p.top && !p.object && (p.name == "args" || p.name == "argv") })
	switch {
	case args == nil:
	case shell == nil && args.required && d.source != "name": // a tool named after a program
		shell, runs = args, true
	case shell != nil && !d.is(tagRead):
		runs = true
	}
	statement, expression := e.statement(d), e.expression()
	switch {
	case statement != nil:
		v.because("it runs the statement in %q", statement.name)
	case runs && e.name.has(tagSQL), e.summary.first().is(tagRun) && e.summary.clause().has(tagSQL):
		v.because("it runs database statements")
	case shell != nil && (runs || named && !d.is(tagRead)):
		v.OpenWorld = true
		v.because("it runs the command in %q, which can reach anything", shell.name)
	case named && e.runsCode(runs), d.tags == 0 && e.name.last().is(tagShell):
		v.OpenWorld = true
		v.because("it runs %s, which can reach anything", language.quoted())
	case expression != nil:
		v.because("it evaluates the expression in %q", expression.name)
	case shell != nil && shell.required && !d.is(tagRead):
		v.because("it does whatever %q says", shell.name)
	default:
		return
	}
	if v.Risk < RiskCritical {
		v.does(EffectExec, RiskCritical)
	}
}

// takes returns an argument of free text whose name is in one of the categories.
func (e *evidence) takes(tags tag) *param {
	return e.param(func(p *param) bool { return p.top && p.free() && p.head().is(tags) })
}

// runsCode reports whether a tool that speaks of a shell or a language runs the
// caller's text in it.
func (e *evidence) runsCode(runs bool) bool {
	code := e.takes(tagCode)
	takesText := e.param(func(p *param) bool { return p.free() && !p.isID() }) != nil
	takesExpression := e.param(func(p *param) bool { return p.top && strings.HasPrefix(p.head().text, "expr") }) != nil
	return code != nil && code.required && e.summary.has(tagRun) && !e.hints.readOnly ||
		runs && (code != nil || e.name.has(tagShell|tagCode) || takesText && e.summary.object().has(tagShell|tagCode)) ||
		takesExpression && !e.name.has(tagCode|tagFile)
}

// statement returns the argument that holds a database statement, or a part of one.
func (e *evidence) statement(d deed) *param {
	if p := e.takes(tagSQL); p != nil {
		return p
	}
	_, inDatabase := e.mentions(tagDatabase)
	// A database's "query" is a statement, unless the tool only searches. So is
	// that of a tool which is called "query" and says no more.
	queries := (inDatabase || len(e.name) == 1 && !e.summary.cued(cueInquiry)) && e.summary.first().text != "search" &&
		(d.is(anyWrite) || slices.ContainsFunc(e.name, func(t term) bool { return t.text == "query" }))
	queries = queries || e.runsUnknownLanguage()
	return e.param(func(p *param) bool {
		switch head := p.head().text; {
		case !p.top || p.scalar || len(p.choices) > 0:
			return false
		case p.name == "pipeline", p.name == "where" && !p.object:
			return inDatabase || p.about.has(tagSQL)
		case p.object || head != "query" && head != "statement":
			return false
		}
		return queries || p.words.has(tagSQL) || p.about.has(tagSQL) || p.about == nil && e.summary.has(tagSQL) || e.name.has(tagSQL) ||
			p.name == "statement" && p.required && e.name.has(tagRun|tagNoun)
	})
}

// runsUnknownLanguage finds "Executes a Foo query". Nothing says that Foo cannot write.
func (e *evidence) runsUnknownLanguage() bool {
	words := e.summary.object()
	at := slices.IndexFunc(words, func(t term) bool { return t.root() == "quer" })
	return at > 2 && words[0].is(tagRun) && words[1].is(tagArticle) && words[2].nameLike && !words[2].known() && !e.hints.readOnly
}

// expression returns an argument to evaluate, unless it is arithmetic or a pattern.
func (e *evidence) expression() *param {
	return e.param(func(p *param) bool {
		return p.top && p.required && p.free() && p.head().cued(cueExpression) && p.words.first().text != "filter" &&
			!slices.Concat(e.name, e.summary, p.words, p.about).cued(cueCompute|cueParse|cuePattern)
	})
}
