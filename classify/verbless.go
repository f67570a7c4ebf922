package classify

import (
	"slices"
	"strings"
)

// namesReport reports whether a tool without a verb is a report or a list, as
// "cluster_health" is. "bump_version" starts with a verb that the vocabulary lacks.
func (e *evidence) namesReport() bool {
	if opensWithUnknownVerb(e.summary) {
		return false
	}
	opensUnknown := e.mayOpenWithVerb()
	// Only a list is read page by page, but a batch has a limit too.
	if e.param(func(p *param) bool {
		return p.top && p.words.last().cued(cuePaging) && len(p.words) == 1 && !p.required && (!opensUnknown || p.name != "limit" && p.name != "page")
	}) != nil &&
		!e.description.hasPlainWrite() && (e.name.has(^tagOpensPhrase) || e.summary.has(^(tagOpensPhrase | grammar))) {
		return true
	}
	head, described := e.name.object().last(), e.summary.object().has(tagReport)
	// A change would need a new value, or an object for a verb that the vocabulary
	// lacks, and its description would open with the same verb as its name.
	takesValue := e.needs(func(p *param) bool { return !p.isID() || !e.name.first().is(^tagOpensPhrase) })
	opensAsName := e.opensAsName()
	if head.is(tagReport) {
		reportsIn := e.name[0].text == "report" && takesValue               // "report_task_status" tells the server
		ordered := opensAsName && len(e.name) == 2 && !e.name[0].isNoVerb() // "mangle_history", with "Mangle history"
		return !reportsIn && (e.name[0].is(^tagOpensPhrase) || described && !ordered) || e.hints.readOnly || e.described && !takesValue && !opensAsName && !opensUnknown
	}
	plural := head.inflected && head.is(tagReference|tagPlain|tagOwn) && !takesValue && !e.description.hasPlainWrite()
	return e.hints.readOnly && (described || head.inflected) ||
		plural && (len(e.name) == 1 || len(e.summary) > 0 && !opensAsName && !opensUnknown && !strings.HasSuffix(e.summary[0].text, "s"))
}

// mayOpenWithVerb reports whether both the name and the description read as an unknown
// verb and its object: "dedupe_tasks", with "Collapse duplicate tasks".
func (e *evidence) mayOpenWithVerb() bool {
	if len(e.name) != 2 || e.name[0].isNoVerb() || len(e.summary) < 2 || e.summary[0].isNoVerb() || e.summary.object().has(tagReport|tagRead) {
		return false
	}
	next := e.summary[1]
	return !strings.HasSuffix(e.summary[0].text, "ed") && !next.afterComma && !next.nameLike &&
		!e.summary[:min(3, len(e.summary))].cued(cueEnglish)
}

// describesData reports whether the first sentence names what comes back, as
// "Daily rainfall totals" does, and the arguments only pick it.
func (e *evidence) describesData() bool {
	_, admits := sideEffect(e.description)
	return e.isNounPhrase() && !e.name.has(tagManage) && !e.name.hasPlainWrite() && !e.summary.hasPlainWrite() && !admits &&
		!opensWithUnknownVerb(e.secondSentence()) && e.param((*param).isPayload) == nil
}

// isNounPhrase reports whether the first sentence can only name some data. One that
// opens with an unknown word may be an order, as "Backfill history" is.
func (e *evidence) isNounPhrase() bool {
	words := e.summary.clause()
	// In other scripts unknown words are dropped, and the verb may be among them.
	if len(words) == 0 || !isASCII(words[0].text) || opensWithUnknownVerb(e.summary) {
		return false
	}
	first := words[0]
	if first.cued(cueOpener) || first.isDatum() && len(words) > 1 && words[1].text == "of" {
		// "All settings back to their defaults" is an order.
		return !words.has(tagTo) && (slices.ContainsFunc(words, term.isDatum) || words.last().isPlural())
	}
	if !words.last().isDatum() && (!e.name.object().last().isDatum() || !slices.ContainsFunc(words, term.isDatum)) {
		return false
	}
	noun := first.isNoVerb() && (!first.isDatum() || !e.opensAsName()) // "feed" and "rate" are verbs too
	titled := len(words) > 1 && words[1].nameLike && !e.opensAsName()
	return noun || titled
}

// isNoVerb reports whether the vocabulary has the word, and not as any kind of verb.
func (t term) isNoVerb() bool {
	return t.known() && !t.is(anyVerb) && !t.cued(cueSolve|cueIssue|cueEnding|cuePack|cueReveal|cueMask)
}

func (t term) isDatum() bool { return t.cued(cueDatum) || t.is(tagReport) }

func (t term) isPlural() bool {
	return strings.HasSuffix(t.text, "s") && !strings.HasSuffix(t.text, "ss")
}

// opensAsName reports whether the name and the description start with the same word, as they do if it is the verb.
func (e *evidence) opensAsName() bool {
	return len(e.name) > 1 && len(e.summary) > 0 && strings.HasPrefix(e.summary[0].text, e.name[0].text)
}

func (e *evidence) secondSentence() phrase {
	for sentence := range e.description[min(len(e.summary), len(e.description)):].sentences {
		return sentence
	}
	return nil
}

// maxTitle is the most words that a description's title has.
const maxTitle = 7

// titledDeed returns the verb of a description that opens with a title, as in
// "Tide tables. Lists the tides of a port". The title must name data, and the verb must
// be one that only a read opens with: any tool may check, find or return something.
func (e *evidence) titledDeed() deed {
	next, title := e.secondSentence(), e.summary.clause()
	namesData := title.last().isDatum() || title.last().isPlural() && (!e.opensAsName() || e.name[0].isNoVerb())
	if len(e.summary) > maxTitle || !namesData || opensWithUnknownVerb(e.summary) || !next.first().cued(cueFetches) || e.param((*param).isPayload) != nil {
		return deed{}
	}
	if d := describedDeed(next, e.verbLast); d.rank() == tagRead {
		return d
	}
	return deed{}
}
