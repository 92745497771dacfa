package widedeep

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

var isoPattern = regexp.MustCompile(`^(\d{4})-(\d\d)-(\d\d)` +
	`(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.\d+)?)?)?` +
	`(?:Z|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?$`)

// The format of a count from 1970, whose unit the model tells by its size.
const epochFormat = "%s"

var (
	epochPattern       = regexp.MustCompile(`^(-?\d{1,19})(?:\.(\d*))?$`)
	digitFormatPattern = regexp.MustCompile(`^(?:%[YymdHMS])+$`)
	digitsPattern      = regexp.MustCompile(`^(\d+)(?:\.0*)?$`)
	fractionPattern    = regexp.MustCompile(`^\d{1,6}`)
	zonePattern        = regexp.MustCompile(`^(?:z|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)`)
)

// The fewest and most digits, and the largest value, of strptime's numeric directives.
var directives = map[byte]struct{ fewest, most, largest int }{
	'Y': {4, 4, 9999}, 'y': {2, 2, 99}, 'm': {1, 2, 12}, 'd': {1, 2, 31},
	'H': {1, 2, 23}, 'I': {1, 2, 12}, 'M': {1, 2, 59}, 'S': {1, 2, 59},
}

// parseDate reads text by a strptime format, or else as ISO 8601, and returns UTC seconds.
func parseDate(text, format string) (int64, error) {
	if parts := epochPattern.FindStringSubmatch(text); parts != nil && format == epochFormat {
		if count, err := strconv.ParseInt(parts[1], 10, 64); err == nil {
			if text[0] == '-' && strings.Trim(parts[2], "0") != "" {
				count--
			}
			return count, nil
		}
	}
	// A program that took 01022024 for a number has dropped its zero, or added .0.
	if parts := digitsPattern.FindStringSubmatch(text); parts != nil && digitFormatPattern.MatchString(format) {
		zeros := len(format) + 2*strings.Count(format, "Y") - len(parts[1])
		if seconds, ok := parseByFormat(strings.Repeat("0", max(zeros, 0))+parts[1], format); ok {
			return seconds, nil
		}
	}
	if seconds, ok := parseByFormat(text, format); ok {
		return seconds, nil
	}
	if parts := isoPattern.FindStringSubmatch(text); parts != nil {
		at := func(group int) int {
			number, _ := strconv.Atoi(parts[group]) // 0 if absent
			return number
		}
		offset := int64(at(8)*3600 + at(9)*60)
		if parts[7] == "-" {
			offset = -offset
		}
		if seconds, ok := utcSeconds(at(1), at(2), at(3), at(4), at(5), at(6)); ok {
			return seconds - offset, nil
		}
	}
	return 0, fmt.Errorf("is not a date like %s", cmp.Or(format, "2024-01-31 or 2024-01-31T23:59:59Z"))
}

func parseByFormat(text, format string) (int64, bool) {
	read := map[byte]int{'Y': 1900, 'm': 1, 'd': 1}
	text = strings.ToLower(text)
	for i := 0; i < len(format); i++ {
		size := 0
		switch {
		case format[i] == '%' && i+1 < len(format):
			i++
			size = readDirective(text, format[i], read)
		case strings.IndexByte(whiteSpace, format[i]) >= 0:
			size = len(text) - len(strings.TrimLeft(text, whiteSpace))
			i = len(format) - len(strings.TrimLeft(format[i:], whiteSpace)) - 1
		default:
			literal, width := utf8.DecodeRuneInString(format[i:])
			if lower := strings.ToLower(string(literal)); strings.HasPrefix(text, lower) {
				size = len(lower)
			}
			i += width - 1
		}
		if size == 0 {
			return 0, false
		}
		text = text[size:]
	}
	if year, ok := read['y']; ok {
		read['Y'] = 1969 + (year+31)%100
	}
	if hour, ok := read['I']; ok {
		if hour == 0 {
			return 0, false
		}
		read['H'] = hour%12 + read['p']
	}
	seconds, ok := utcSeconds(read['Y'], read['m'], read['d'], read['H'], read['M'], read['S'])
	return seconds - int64(read['z']), ok && text == ""
}

// readDirective stores what the start of text means, and returns its size, or 0 for no match.
func readDirective(text string, directive byte, read map[byte]int) int {
	switch directive {
	case '%':
		if strings.HasPrefix(text, "%") {
			return 1
		}
	case 'd':
		if len(text) > 1 && text[0] == ' ' && text[1] >= '1' && text[1] <= '9' {
			read['d'] = int(text[1] - '0')
			return 2
		}
	case 'f':
		return len(fractionPattern.FindString(text))
	case 'z':
		if parts := zonePattern.FindStringSubmatch(text); parts != nil {
			hours, _ := strconv.Atoi(parts[1] + parts[2]) // 0 if absent
			minutes, _ := strconv.Atoi(parts[1] + parts[3])
			read['z'] = hours*3600 + minutes*60
			return len(parts[0])
		}
	case 'p':
		for half, name := range []string{"am", "pm"} {
			if strings.HasPrefix(text, name) {
				read['p'] = 12 * half
				return 2
			}
		}
	case 'a', 'A':
		for day := time.Sunday; day <= time.Saturday; day++ {
			if size := nameSize(text, day.String(), directive == 'a'); size > 0 {
				return size
			}
		}
	case 'b', 'B':
		for month := time.January; month <= time.December; month++ {
			if size := nameSize(text, month.String(), directive == 'b'); size > 0 {
				read['m'] = int(month)
				return size
			}
		}
	}
	limits := directives[directive]
	for size := min(limits.most, len(text)); size >= max(limits.fewest, 1); size-- {
		if number, err := strconv.ParseUint(text[:size], 10, 16); err == nil && int(number) <= limits.largest {
			read[directive] = int(number)
			return size
		}
	}
	return 0
}

func utcSeconds(year, month, day, hour, minute, second int) (int64, bool) {
	moment := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	// time.Date turns 31 February into March instead of refusing it.
	valid := int(moment.Month()) == month && moment.Day() == day && minute < 60 && second < 60
	return moment.Unix(), valid && year > 0
}

// nameSize is the size of a weekday's or a month's name at the start of text, or 0.
func nameSize(text, name string, short bool) int {
	if short {
		name = name[:3]
	}
	if !strings.HasPrefix(text, strings.ToLower(name)) {
		return 0
	}
	return len(name)
}
