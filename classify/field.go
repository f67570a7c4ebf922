package classify

import "slices"

// fields are the sensitive areas that a server can work in. Each has signs, such
// as "imap", which show the field but are not sensitive, and objects, such as
// "thread", which are sensitive there and nowhere else.
const fields = tagFinance | tagHealth | tagHR | tagPermissions | tagCredentials |
	tagSecurityLogs | tagCorrespondence | tagTaxContracts | tagPersonalData

// shows returns the fields that the tool is evidence of.
func (e *evidence) shows() tag {
	tags := e.name.object().tags() | e.summary.object().tags() | e.summary.tags()&^passing
	tags |= e.name.meaning().signs | e.summary.meaning().signs
	for _, p := range slices.Concat(e.params, e.results) {
		if p.top {
			tags |= p.words.tags()&^passing | p.words.meaning().signs
		}
	}
	return fieldsOf(tags)
}

// pointsAt returns the fields that the term shows, even in passing.
func (t term) pointsAt() tag { return fieldsOf(t.tags&^passing | t.signs) }

func fieldsOf(tags tag) tag {
	if tags&tagSalary != 0 {
		tags |= tagHR
	}
	if tags&tagSecret != 0 {
		tags |= tagCredentials
	}
	return tags & fields
}

// noun returns the root of what the name says that the tool acts on. It need not
// be in any vocabulary.
func (e *evidence) noun() string {
	for i, t := range slices.Backward(e.name.object()) {
		if t.is(tagReference | tagPeople) {
			break
		}
		if !t.is(tagReport|tagGeneric|tagRead|tagManage) && (!t.is(anyVerb) || t.is(tagNoun) && i > 0) {
			// A first word before the verb is the product's name, which all its tools have.
			if i == 0 && len(e.name) > 2 {
				break
			}
			return t.root()
		}
	}
	return ""
}

// judgeField raises a read whose own name and first sentence show no sensitive area.
func (e *evidence) judgeField(v *Verdict) {
	// Where a field's data is largely public, the other tools say little about this one.
	own, others := fields|sensitive, fields|sensitive
	if !e.mentionsOwner() {
		own, others = own&^e.published(), others&^e.publishes
	}
	known := e.fields & own
	words, within := e.objectWords(), known|e.shows()&own
	for _, word := range words {
		v.raiseTo(word.objects&within, "it reads "+word.quoted()+" among words that concern")
	}
	if !e.isOrdinary() {
		if e.noun() == "" {
			v.raiseTo(e.theme&tagSecret, "it does not name what it reads, and the server's other tools are about")
		}
		if e.name.cued(cueMine) || e.summary.cued(cueMine) {
			v.raiseTo(within, "it reads the caller's own data, among words that concern")
		}
		v.raiseTo(e.devoted&others|words.meaning().signs&known, "the server's other tools are about")
		unpublished := others | own&e.alone // what it shows by itself counts as it would with no other tools
		v.raiseTo(e.suspectedFields(within)&unpublished, "what it reads may be someone's, and the server works with")
		v.raiseTo(e.nouns[e.noun()]&others, "another tool says that the same thing concerns")
	}
	v.raiseTo(e.details()&own, "several words of its arguments, result and description concern")
}

// suspectedFields returns those of the server's fields that a read may belong to though
// the vocabulary lacks its noun. Nobody can list every word of a trade.
func (e *evidence) suspectedFields(within tag) tag {
	// Most servers have a tool or two for their own keys and roles.
	const common = tagPermissions | tagCredentials
	if e.mentionsOwner() || e.needs(func(p *param) bool { return p.words.cued(cuePeriod) }) {
		return (within | e.touches) &^ common
	}
	words := e.description.meaning()
	hinted := fieldsOf(words.tags|words.signs) | e.summary.meaning().objects
	for _, p := range e.params {
		words := p.words.meaning()
		hinted |= fieldsOf(words.tags | words.signs)
		if p.required {
			hinted |= words.objects
		}
	}
	suspected := within & e.fields & (hinted | tagHealth | tagHR)
	if noun := e.reportedOn(); e.needs((*param).isID) && (!noun.known() || noun.objects != 0) {
		suspected |= e.touches | e.shows()
	}
	return suspected &^ common
}

// objectWords returns the words that say what the tool acts on. One that only
// qualifies an ordinary thing, as in "verification workflow", is left out.
func (e *evidence) objectWords() (words phrase) {
	for _, object := range []phrase{e.name.object(), e.summary.object()} {
		if len(object) > 1 && object[0].is(tagRead) {
			object = object[1:]
		}
		for i, t := range object {
			if i+1 == len(object) || object[i+1].afterComma || !object[i+1].is(tagPlain|tagSignificant) {
				words = append(words, t)
			}
		}
	}
	return words
}

// details returns the fields that several different words of the definition
// point at. One alone, such as an optional "invoice_id", may be incidental.
func (e *evidence) details() tag {
	found, seen := tally{enough: 3}, wordSet{}
	count := func(words phrase, weight int) {
		for _, t := range words {
			if tags := t.pointsAt(); tags != 0 && seen.add(t) {
				for range weight {
					found.add(tags)
				}
			}
		}
	}
	for _, p := range e.results {
		count(p.words, 2) // these say what it returns, so two are enough
	}
	for _, p := range e.params {
		count(p.words, 1)
	}
	count(e.description, 1)
	return found.reached
}

// raiseTo applies the topics among tags that raise the class. Around salaries
// lie HR files, not more salaries.
func (v *Verdict) raiseTo(tags tag, why string) {
	tags = fieldsOf(tags)
	for _, t := range topics {
		if tags&t.tags != 0 && v.Class < t.class {
			v.raise(t)
			v.because("%s %s", why, t.about)
		}
	}
}
