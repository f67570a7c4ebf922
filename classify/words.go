package classify

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	maxProse      = 4096 // bytes of one name or description that are read
	maxTermLength = 36   // bytes of a term in a script that is searched by substring
)

// A term is a word or phrase of some text, with its categories.
type term struct {
	text string
	meaning
	inflected  bool // it ends in a plural or third-person "s"
	afterComma bool
	afterPause bool // a comma, a bracket, a colon or a dash comes before it
	opens      bool // it is the first of a sentence or line
	glued      bool // only a hump of camel case parts it from the word before
	nameLike   bool // it has a capital or a hyphen after it, as "Resend" and "pay-per-use" have
}

// madeUp returns a term that no text holds.
func madeUp(text string, tags tag) term { return term{text: text, meaning: meaning{tags: tags}} }

// isVersion reports whether the term is a number or a version, such as "v2".
func (t term) isVersion() bool {
	digits := strings.TrimPrefix(t.text, "v")
	return !t.known() && digits != "" && strings.Trim(digits, "0123456789") == ""
}

// root returns the word without an ending that a plural would change.
func (t term) root() string { return strings.TrimRight(t.text, "eisy") }

// quoted spells the term for a reason.
func (t term) quoted() string { return `"` + strings.ReplaceAll(t.text, "_", " ") + `"` }

// A phrase is the terms of some text, in order.
type phrase []term

// find returns the first term in any of the categories.
func (p phrase) find(tags tag) (term, bool) {
	for _, t := range p {
		if t.is(tags) {
			return t, true
		}
	}
	return term{}, false
}

func (p phrase) has(tags tag) bool { return p.tags()&tags != 0 }

func (p phrase) tags() (all tag) {
	for i := range p {
		all |= p[i].tags
	}
	return all
}

// meaning joins the meanings of the terms.
func (p phrase) meaning() (all meaning) {
	for i := range p {
		all = all.with(p[i].meaning)
	}
	return all
}

// object cuts a phrase at its first preposition: "get user by email" is about a user.
func (p phrase) object() phrase {
	for i := 1; i < len(p); i++ {
		// "Search for mail" has its object after the preposition.
		afterVerb := p[i-1].is(anyVerb) && (i == 1 || !p[i-1].is(tagNoun))
		if p[i].is(tagPreposition) && !afterVerb {
			return p[:i]
		}
	}
	return p
}

// clause cuts a phrase at its first preposition or pause.
func (p phrase) clause() phrase {
	p = p.object()
	for i := 1; i < len(p); i++ {
		if p[i].afterPause {
			return p[:i]
		}
	}
	return p
}

// sentences yields the phrase sentence by sentence.
func (p phrase) sentences(yield func(phrase) bool) {
	start := 0
	for i := 1; i <= len(p); i++ {
		if i == len(p) || p[i].opens {
			if !yield(p[start:i]) {
				return
			}
			start = i
		}
	}
}

func (p phrase) first() term {
	if len(p) == 0 {
		return term{}
	}
	return p[0]
}

// last returns the final term, which in English says what the whole is.
func (p phrase) last() term {
	if len(p) == 0 {
		return term{}
	}
	return p[len(p)-1]
}

// read splits text into terms, in any of the dotted, snake, kebab and camel spellings.
func (v *vocabulary) read(text string) phrase {
	words := v.rejoin(splitWords(fold(text[:min(len(text), maxProse)])))
	terms := make(phrase, 0, len(words))
	for i := 0; i < len(words); i++ {
		t := words[i]
		if first, _ := utf8.DecodeRuneInString(t.text); !isLatin(first) {
			before := len(terms)
			terms = v.appendSubstrings(terms, t.text, unicode.Is(unicode.Cyrillic, first))
			if len(terms) > before {
				terms[before].opens = t.opens
			}
			continue
		}
		t.meaning, t.inflected = v.lookup(t.text)
		joined, found, first := t.text, t.meaning, i
		for next := i + 1; found.is(tagOpensPhrase) && next < len(words) && !words[next].afterComma && !words[next].opens; next++ {
			var inflected bool
			joined += "_" + words[next].text
			if found, inflected = v.lookup(joined); found.known() {
				t.text, t.meaning, t.inflected, i = joined, found, inflected, next
			}
		}
		if i > first {
			t.meaning = t.with(v.keptMeaning(t, words[first:i+1]))
		}
		terms = append(terms, t)
	}
	return terms
}

// rejoin puts together the names that camel case parts, such as "GraphQL" and "WhatsApp".
func (v *vocabulary) rejoin(words phrase) phrase {
	kept := words[:0]
	for _, t := range words {
		if last := len(kept) - 1; t.glued && v.terms[kept[last].text+t.text].known() && !v.terms[kept[last].text].is(anyVerb) {
			kept[last].text += t.text
		} else {
			kept = append(kept, t)
		}
	}
	return kept
}

// keptMeaning returns what the words of a phrase still mean. A "bank transfer" moves
// money as any transfer does. A phrase that is only a cue or a sign hides little:
// "clinical trial" concerns health, and "matter id" is an id.
func (v *vocabulary) keptMeaning(whole term, words phrase) (kept meaning) {
	if whole.is(^tagOpensPhrase) {
		if last, _ := v.lookup(words.last().text); whole.is(tagFinance) && last.is(tagMoney|tagPay) {
			kept.tags = last.tags&(tagMoney|tagPay) | tagNoun
		}
		return kept
	}
	for _, word := range words {
		m, _ := v.lookup(word.text)
		kept.tags |= m.tags & (sensitive&^passing | tagPermissions | tagCredentials)
		kept.cues = m.cues & cueID
	}
	return kept
}

// appendSubstrings finds the longest known terms inside a word of a script that
// has no spaces, or that inflects too much to list the forms.
func (v *vocabulary) appendSubstrings(terms phrase, word string, onlyAtStart bool) phrase {
	for word != "" {
		_, step := utf8.DecodeRuneInString(word)
		for end := min(len(word), maxTermLength); end > 0; end-- {
			// One letter is a word of its own, never a stem.
			if end < len(word) && (!utf8.RuneStart(word[end]) || onlyAtStart && end == step) {
				continue
			}
			if found := v.terms[word[:end]]; found.known() {
				terms, step = append(terms, term{text: word[:end], meaning: found}), end
				break
			}
		}
		if onlyAtStart {
			break
		}
		word = word[step:]
	}
	return terms
}

// splitWords cuts at all but letters and digits, at changes of script, and at
// the humps of camel case. The words are in lower case.
func splitWords(text string) phrase {
	words := make(phrase, 0, len(text)/5+1)
	start, lastEnd, comma, pause, stop := -1, -1, false, false, true
	flush := func(end int) {
		if start >= 0 {
			word := strings.ToLower(text[start:end])
			words = append(words, term{text: word, afterComma: comma, afterPause: pause, opens: stop, glued: start == lastEnd, nameLike: word[0] != text[start] || strings.HasPrefix(text[end:], "-")})
			start, lastEnd, comma, pause, stop = -1, end, false, false, false
		}
	}
	var previous rune
	for at, r := range text {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < utf8.RuneSelf || !unicode.IsMark(r)) {
			flush(at)
			comma = comma || r == ',' || r == '/'
			pause = pause || strings.ContainsRune(",(:—–", r) || r == '-' && previous == ' '
			previous = r
			stop = stop || r == '\n' || r == '。' || r == '.' && strings.HasPrefix(text[at+1:], " ")
			continue
		}
		if isLatin(r) != isLatin(previous) || unicode.IsUpper(r) && start >= 0 && startsHump(text[start:at], previous, text[at+utf8.RuneLen(r):]) {
			flush(at)
		}
		if start < 0 {
			start = at
		}
		previous = r
	}
	flush(len(text))
	return words
}

// startsHump reports whether a capital between a word, which ends in previous,
// and rest starts another: the U of getUser and the S of HTTPServer, but not the
// L of URLs or the P of 1Password.
func startsHump(word string, previous rune, rest string) bool {
	if !unicode.IsUpper(previous) {
		return unicode.IsLetter(previous) || startsLower(rest) && len(word) > 1
	}
	return startsLower(rest) && (rest[0] != 's' || startsLower(rest[1:]))
}

func startsLower(s string) bool {
	r, _ := utf8.DecodeRuneInString(s)
	return unicode.IsLower(r)
}

func isLatin(r rune) bool { return r < 0x250 || unicode.Is(unicode.Latin, r) }

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// fold gives compatibility forms their plain spelling, and drops invisible
// characters and the accents of Latin letters.
func fold(text string) string {
	if isASCII(text) {
		return text
	}
	var base rune
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) || unicode.Is(unicode.Mn, r) && isLatin(base) {
			return -1
		}
		base = r
		return r
	}, norm.NFKD.String(text)))
}

// withoutLinks cuts each address in a description down to its scheme, since the
// words of a link to the manual say nothing about the tool.
func withoutLinks(text string) string {
	text = text[:min(len(text), maxProse)]
	if !strings.Contains(text, "://") {
		return text
	}
	return link.ReplaceAllString(text, "")
}

var link = regexp.MustCompile(`://[^\s)>\]"']*[\w/]`)

// firstSentence returns the part of a description that says what the item does.
// Headings and list numbers before it are too short to end it.
func firstSentence(text string) string {
	text = text[:min(len(text), maxProse)]
	spaces := 0
	for at, r := range text {
		ends := r == '\n' || (r == '.' || r == '!' || r == ';') && (at+1 == len(text) || text[at+1] <= ' ')
		switch {
		case r == ' ' && strings.HasSuffix(text[:at], "니다"): // a Korean sentence ends in this, with or without a stop
			return text[:at]
		case r == '。', ends && spaces > 0 && !strings.ContainsAny(text[at-1:at], ":0123456789\n\r "):
			return text[:at]
		case r == ' ' && at > 0 && text[at-1] > '9' && text[at-1] < utf8.RuneSelf, r == ' ' && at > 12:
			spaces++
		}
	}
	return text
}

// endsWithVerb reports whether text is in a script whose languages put the verb last.
func endsWithVerb(text string) bool {
	return !isASCII(text) && strings.ContainsFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.Hiragana, unicode.Hangul, unicode.Devanagari)
	})
}

// spellTerm returns an operator's term as the vocabulary files would spell it.
func spellTerm(category, text string) (string, error) {
	if category == credentialPaths || category == harmlessPaths {
		return spellPattern(text)
	}
	var words []string
	for _, word := range splitWords(fold(text)) {
		words = append(words, word.text)
	}
	spelled := strings.Join(words, "_")
	switch latin := !strings.ContainsFunc(spelled, func(r rune) bool { return !isLatin(r) }); {
	case spelled == "":
		return "", errors.New("it has no letters")
	case !latin && (len(words) > 1 || len(spelled) > maxTermLength):
		return "", fmt.Errorf("outside the Latin script, a term is one word of at most %d bytes", maxTermLength)
	case latin && strings.HasPrefix(text, "*") && !strings.HasSuffix(text, "*"):
		if len(words) > 1 || len(spelled) < tailLength {
			return "", fmt.Errorf(`a term that starts with "*" is one word of at least %d letters`, tailLength)
		}
		return "*" + spelled, nil
	case !latin || !strings.HasSuffix(text, "*"):
		return spelled, nil
	case len(words) > 1 || len(spelled) < stemLength:
		return "", fmt.Errorf(`a term that ends in "*" is one word of at least %d letters`, stemLength)
	}
	return spelled + "*", nil
}
