package widedeep

import (
	"regexp"
	"slices"
	"strings"
)

// Rows may bring ever new keys, so these bound what is remembered of them.
const mostNames, longestName = 4096, 1000

var (
	humpPattern     = regexp.MustCompile(`([a-z])([A-Z])`)
	nameWordPattern = regexp.MustCompile(`[0-9]+|[^0-9 _.-]+`)
)

// namesNear lists the fields of which an unknown key may be a misspelling.
func (m *nameMatcher) namesNear(key string) []string {
	if m.exact[key] || len(key) > longestName {
		return nil
	}
	return m.near.get(key, mostNames, func() (near []string) {
		given := wordsOf(key)
		for name := range m.exact {
			if isNearMiss(given, wordsOf(name)) {
				near = append(near, name)
			}
		}
		slices.Sort(near)
		return near
	})
}

func wordsOf(name string) []string {
	return nameWordPattern.FindAllString(fold(humpPattern.ReplaceAllString(name, "${1}_$2")), -1)
}

// isNearMiss reports whether two names differ only in how their words are joined, or by a slip within words.
func isNearMiss(given, wanted []string) bool {
	slips := func(a, b string) bool { return isSlip(a, b, len(given) > 1) }
	return len(given) > 0 && (strings.Join(given, "") == strings.Join(wanted, "") || slices.EqualFunc(given, wanted, slips))
}

// Numbers, short words and first letters tell names apart: price2, src_ip, height.
func isSlip(given, wanted string, amongWords bool) bool {
	a, b := []rune(given), []rune(wanted)
	if given == wanted || '0' <= a[0] && a[0] <= '9' {
		return given == wanted
	} else if len(a) > len(b) {
		a, b = b, a
	}
	at := 0
	for at < len(a) && a[at] == b[at] {
		at++
	}
	switch {
	case len(a) < len(b):
		return at > 0 && len(b) >= 4 && slices.Equal(a[at:], b[at+1:])
	case slices.Equal(a[at+1:], b[at+1:]):
		return at > 0 && (len(b) >= 5 || len(b) == 4 && amongWords)
	}
	isSwap := a[at] == b[at+1] && a[at+1] == b[at] && slices.Equal(a[at+2:], b[at+2:])
	return isSwap && (len(b) >= 4 || len(b) == 3 && at > 0)
}
