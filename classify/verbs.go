package classify

import (
	"slices"
	"strings"
)

// leadWindow is how many words may come before a description's verb, as in
// "Use this tool when you want to list".
const leadWindow = 8

// A deed is the verb that says what a tool does.
type deed struct {
	term
	source        string // where it was found, for the reason; empty if no word is the verb
	selfContained bool   // it only works on what the caller supplies, whatever its verb
}

// rank orders verbs by harm; the categories are declared in that order.
func (d deed) rank() tag {
	rank := tagDestroy
	for rank != 0 && !d.is(rank) {
		rank >>= 1
	}
	return rank
}

func stricter(a, b deed) deed {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

// describedDeed returns the worst of the verbs that a sentence opens with or
// joins to that one, as in "Lists, creates or deletes".
func describedDeed(sentence phrase, verbLast bool) deed {
	lead := leadVerb(sentence, verbLast)
	if lead < 0 {
		return deed{}
	}
	found := deed{term: sentence[lead], source: "description"}
	for i := range lead {
		if verbLast && sentence[i].is(anyVerb) && sentence[i+1].is(tagAnd) {
			found = stricter(found, deed{term: sentence[i], source: "description"})
		}
	}
	chained := lead
	for i := lead + 1; i < len(sentence); i++ {
		t := sentence[i]
		if !t.is(anyVerb) || !t.afterComma && !sentence[i-1].is(tagAnd) {
			continue
		}
		adjoins := chained == i-1 || chained == i-2 && sentence[i-1].is(tagAnd)
		// In "buy/sell volume" the verbs only qualify a noun.
		if chained < i-1 && t.is(tagPay) && sentence[i-1].is(tagPay) && i+1 < len(sentence) && (sentence[i+1].isDatum() || sentence[i+1].text == "volume" || sentence[i+1].text == "value") {
			continue
		}
		if adjoins || !t.is(tagNoun) && (!t.nameLike || t.is(tagDestroy)) || i+1 < len(sentence) && sentence[i+1].is(tagArticle) {
			found, chained = stricter(found, deed{term: t, source: "description"}), i
		}
	}
	if found.rank() <= tagProduce && followsUnknownVerb(sentence, lead) {
		return deed{}
	}
	return found
}

// followsUnknownVerb reports whether the word at lead only says what comes of a
// verb that the vocabulary lacks, as in "Redeem a voucher and get the total".
func followsUnknownVerb(sentence phrase, lead int) bool {
	before := sentence[:lead]
	if lead == 0 || before.has(tagRead) {
		return false
	}
	if before.last().is(tagAnd) {
		return before.last().text != "或" // unknown Chinese words are dropped, so "by name or code" ends in this "or"
	}
	leadIn := slices.ContainsFunc(before, func(t term) bool { return slices.Contains(leadIns, t.text) })
	return !leadIn && (opensWithUnknownVerb(sentence) || before.last().is(tagTo) || sentence[lead].afterComma)
}

// leadIns mark the words before a verb as an introduction to it.
var leadIns = []string{"tool", "use", "used", "given", "you", "user", "endpoint", "function"}

func opensWithUnknownVerb(sentence phrase) bool {
	return len(sentence) > 2 && !sentence[0].is(anyVerb|tagReport|tagPreposition|tagTo|tagArticle) && sentence[1].is(tagArticle|tagAnd) &&
		!slices.Contains(leadIns, sentence[0].text)
}

// sideEffect finds a change that a description admits after its first words, as
// in "Verifies a number. Sends an SMS."
func sideEffect(description phrase) (term, bool) {
	for sentence := range description.sentences {
		for i, t := range sentence[:len(sentence)-1] {
			if t.is(tagDenies) {
				break
			}
			// "Accepts a filter" and "runs a search" change nothing.
			if !t.is(anyWrite&^(tagDisrupt|tagRun) | tagDisplace) {
				continue
			}
			takesObject := sentence[i+1].is(tagArticle)
			var before string
			if i > 0 {
				before = sentence[i-1].text
			}
			if t.inflected && (!t.is(tagNoun) && (i == 0 || before == "also" || before == "automatically") || takesObject && (i == 0 || t.afterComma)) ||
				i > 1 && before == "will" && (sentence[i-2].text == "this" || sentence[i-2].text == "it") {
				return t, true
			}
		}
	}
	return term{}, false
}

func leadVerb(sentence phrase, verbLast bool) int {
	if verbLast {
		for i, t := range slices.Backward(sentence) {
			if t.is(anyVerb) {
				return i
			}
		}
	}
	for i, t := range sentence {
		final := i == len(sentence)-1
		if !t.is(anyVerb) || t.is(tagManage) && t.is(tagNoun) || i >= leadWindow && !final {
			continue
		}
		if !t.is(tagNoun) || i == 0 || sentence[i-1].is(tagTo) || !final && sentence[i+1].is(tagArticle) ||
			sentence[i-1].text == "tool" {
			return i
		}
	}
	return -1
}

// namedDeed returns the verb of a name. Where several words could be it, as in
// "post_list", the description's verb decides; without one, the grammar does.
func namedDeed(name phrase, described deed) deed {
	var found deed
	saysRead := described.rank() == tagRead
	for i, t := range name {
		if i > 0 && found.tags != 0 && t.is(tagRead) && t.is(tagNoun) && name[i-1].is(tagTo|tagPreposition) {
			continue // the list of "broadcast_to_list"
		}
		if !t.is(anyVerb) || t.inflected && t.is(tagNoun) || t.is(tagManage) && (found.tags != 0 || name[i+1:].has(anyVerb)) {
			continue
		}
		next, final := deed{term: t, source: "name"}, i == len(name)-1
		switch {
		case found.tags == 0:
			found = next
		case name[i-1].is(tagAnd), final && t.is(tagDestroy) && !t.is(tagNoun):
			found = stricter(found, next)
		case t.is(tagRead):
			// In "model_eval_list_runs", which "Lists runs", the earlier verb is part of a prefix.
			prefix := saysRead && !described.is(tagVague) && (!t.is(tagNoun) || strings.HasPrefix(described.text, t.text))
			isNoun := saysRead && (!described.is(tagVague) || !found.is(tagDestroy)) // a delete "returns" something too
			if prefix && name[0].text != found.text ||
				found.is(tagNoun) && (isNoun || described.tags == 0 && final && (!t.is(tagNoun) || !found.is(tagRun|tagChange|tagDisrupt|tagDestroy))) {
				found = next
			}
		case found.is(tagRead) && (saysRead || !final && described.rank() == tagProduce && !t.is(tagDestroy|tagDisplace)):
		case !t.is(tagNoun), final && found.is(tagNoun) && t.is(tagChange|tagMark) && described.tags == 0:
			found = stricter(found, next)
		}
	}
	return found
}

// deed weighs the name's verb against the description's.
func (e *evidence) deed() deed {
	described := describedDeed(e.summary, e.verbLast)
	if described.tags == 0 {
		described = e.titledDeed()
	}
	named := namedDeed(e.name, described)
	switch {
	case e.doesArithmetic(stricter(named, described)), e.onlyReturnsCode(stricter(named, described)):
		return deed{term: madeUp("computes", tagRead), selfContained: true}
	case e.name.first().cued(cueAsks) && len(e.name) > 1 && described.rank() <= tagRead:
		return deed{term: madeUp(e.name[0].text, tagRead), source: "name"}
	case named.tags == 0 && described.tags == 0 && (e.namesReport() || e.describesData()):
		return deed{term: madeUp(e.name.last().text, tagRead)}
	case named.is(tagVague) && named.is(tagRead) && !described.is(anyWrite):
		return deed{} // "returns" describes a read, but "return_item" may be anything
	case named.is(tagRead) && named.is(tagNoun) && e.name[0].text != named.text && opensWithUnknownVerb(e.summary) && described.tags == 0:
		return deed{} // "reindex_search", with "Rebuild the search index"
	case named.tags == 0, named.is(tagManage) && (described.is(anyWrite) || named.is(tagNoun) && described.tags != 0):
		return described
	case described.rank() == tagRead && (named.is(tagProduce) || named.is(tagNoun) && !named.is(tagManage|tagRead) && e.nounOnly(named, described)):
		return described
	case named.is(tagRead) && described.is(tagRun) && e.summary.first().is(tagRead):
		return described // "Lists and runs"
	case named.is(tagRead) && described.rank()&(tagProduce|tagManage|tagRun) != 0 && (named.root() != "verif" || !e.reworks(named)):
		return named // "search: runs a query"
	case named.is(tagRead) && !named.is(tagNoun) && described.text == "pulls" && !e.namesDestination() && !e.summary.cued(cueCheckout):
		return named // "get_scores: Pulls the scores"
	case named.is(tagProduce) && described.is(tagManage|tagRun):
		return named
	}
	found := stricter(named, described)
	if head := e.head(); found.rank() == tagRun && head.cued(cueInquiry) && e.onlyInquires() {
		return deed{term: madeUp(head.text, tagRead), source: "name"}
	}
	if found.rank() == tagRead && !e.hints.readOnly && e.reworks(found) {
		return deed{}
	}
	return found
}

// onlyInquires reports whether running a report or a search starts nothing else.
func (e *evidence) onlyInquires() bool {
	runs := 0
	for _, t := range e.summary {
		if t.is(tagRun) || t.root() == "job" {
			runs++
		}
	}
	return runs <= 1 && !e.name.has(tagShell|tagCode)
}

// reworks reports whether a verb that reads when it is handed its material is aimed
// at something stored: "normalize" a text returns one, but "normalize" a file changes it.
func (e *evidence) reworks(d deed) bool {
	switch d.root() {
	case "extract":
		return e.namesDestination() || e.param(func(p *param) bool { return p.head().text == "archive" }) != nil
	case "verif": // to verify a stored domain or task marks it as verified
		return e.head().is(tagSignificant|tagOwn|tagAccount) && e.needs((*param).isID)
	case "ping":
		return e.head().is(tagURL) && e.param((*param).isID) != nil // a webhook is sent an event
	case "fetch":
		return e.name.first().text == "git" && e.summary.cued(cueCheckout)
	}
	return d.cued(cueRework) && (e.param((*param).namesObject) != nil || e.namesDestination() ||
		e.needs(func(p *param) bool { return p.free() && !p.head().is(tagText) }) && e.summary.has(tagPreposition) ||
		len(e.params) == 0)
}

// namesDestination reports whether the first sentence puts something somewhere, as
// "into the table" does and "to CSV" does not.
func (e *evidence) namesDestination() bool {
	for i, t := range e.summary {
		if rest := e.summary[i+1 : min(i+5, len(e.summary))]; (t.text == "to" || t.text == "into") && !rest.cued(cueArtifact) &&
			(rest.first().is(tagArticle) || rest.first().text == "disk" || rest.first().text == "memory") {
			return true
		}
	}
	return false
}

// nounOnly reports whether a word of the name that could be a verb is better
// read as a noun, given a description that says the tool reads: "release_notes"
// with "Gets the notes of a release".
func (e *evidence) nounOnly(named, described deed) bool {
	first := e.name[0].text == named.text
	switch {
	case e.hints.readOnly:
		return true
	case e.name.last().is(tagReport):
		// "deploy_status" reads; "set_status" and "drop_schema" do not.
		return !first || !named.is(tagSend|tagDestroy|tagChange|tagMark)
	case e.name.has(tagAnd), described.is(tagVague): // any tool returns something
		return false
	}
	return !named.is(tagSend|tagPay|tagDestroy|tagGrant|tagRun) && (!first || len(e.name) == 1)
}
