package classify

import (
	"slices"

	"github.com/callgate/callgate/internal/wire"
)

// evidence is a definition, read into terms.
type evidence struct {
	vocabulary  *vocabulary
	name        phrase
	summary     phrase // the description's first sentence
	description phrase
	described   bool // it has a description, in whatever language
	verbLast    bool
	verb        deed // of a tool
	params      []*param
	results     []*param // of the output schema
	complete    bool     // the input schema could be read to its end
	hints       hints
	alone       tag // the fields that it shows without the other tools
	server
}

// hints are the claims in a tool's annotations.
type hints struct {
	readOnly, writes      bool
	destructive, additive bool
	open                  bool
}

func (v *vocabulary) gather(definition wire.Value) *evidence {
	var name, description, title string
	e := &evidence{vocabulary: v, complete: true}
	for key, value := range definition.Members() {
		switch string(key.Text()) {
		case "name":
			name = value.Str()
		case "description":
			description = value.Str()
		case "title":
			title = value.Str()
		case "annotations":
			e.hints = readHints(value)
		case "inputSchema":
			e.params, e.complete = v.readParams(value)
		case "outputSchema":
			e.results, _ = v.readParams(value)
		}
	}
	if description == "" {
		description = title
	}
	description = withoutLinks(description)
	sentence := firstSentence(description)
	e.name, e.summary, e.verbLast = slices.DeleteFunc(v.read(name), term.isVersion), v.read(sentence), endsWithVerb(sentence)
	e.description, e.described = e.summary, description != ""
	if len(description) > len(sentence)+1 {
		e.description = v.read(description)
	}
	if !e.connects() {
		for _, p := range e.params {
			p.inventory = true
		}
	}
	return e
}

// connects reports whether a host among the arguments is one to connect to, as
// opposed to one that the server keeps a record of.
func (e *evidence) connects() bool {
	return (e.name.tags()|e.summary.tags())&(tagOutside|tagWeb|tagShell|tagRun|tagSend|tagDatabase) != 0 ||
		e.param(func(p *param) bool { return p.words.last().text == "port" || p.words.has(tagSecret) }) != nil
}

func readHints(annotations wire.Value) hints {
	readOnly, destructive := annotations.Get("readOnlyHint"), annotations.Get("destructiveHint")
	h := hints{open: annotations.Get("openWorldHint").True()}
	// Some libraries write out the protocol's four defaults for a tool whose
	// author gave no hints. They say nothing about what it does.
	if readOnly.False() && destructive.True() && annotations.Get("idempotentHint").False() && h.open {
		return h
	}
	h.readOnly, h.writes = readOnly.True(), readOnly.False()
	h.destructive, h.additive = destructive.True() && !h.readOnly, destructive.False()
	return h
}

// param returns the first argument that passes the test, or nil.
func (e *evidence) param(test func(*param) bool) *param {
	for _, p := range e.params {
		if test(p) {
			return p
		}
	}
	return nil
}

// needs reports whether some required argument passes the test.
func (e *evidence) needs(test func(*param) bool) bool {
	return e.param(func(p *param) bool { return p.required && test(p) }) != nil
}

func (e *evidence) needsNothing() bool { return !e.needs(func(*param) bool { return true }) }

// mentions looks for a category in the name, then in the first sentence.
func (e *evidence) mentions(tags tag) (deed, bool) {
	if t, ok := e.name.find(tags); ok {
		return deed{term: t, source: "name"}, true
	}
	t, ok := e.summary.find(tags)
	return deed{term: t, source: "description"}, ok
}

// isUnreadable reports whether nothing says what a read returns: the name has a
// word that the vocabulary lacks and no noun that it knows, and the description
// is in an unknown language. A bare name, such as "shelf.list", is judged alone.
func (e *evidence) isUnreadable() bool {
	const empty = tagRead | tagReport | tagGeneric | tagBulk // as in "get_all_item_details"
	if !e.described {
		return false
	}
	unknown, known := false, 0
	for _, t := range e.name {
		if t.is(^(anyVerb | grammar | tagOpensPhrase)) && !t.is(empty) {
			return false
		}
		unknown = unknown || !t.is(^tagOpensPhrase) || t.is(tagGeneric) && !t.is(tagRead)
	}
	for _, t := range e.description {
		if t.known() && len(t.text) > 1 {
			known++
		}
	}
	// Any language has a few words that are spelled like known ones.
	return unknown && !e.summary.has(tagRead|tagProduce) && (known < 2 || known*6 < len(e.description))
}
