package widedeep

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const whiteSpace = " \t\n\v\f\r"

// Above this, a float no longer tells neighbouring integers apart.
const exactFloatLimit = 1 << 53

var (
	decimalPattern = regexp.MustCompile(`^([+-]?)([0-9]*)\.?([0-9]*)(?:[eE]([+-]?[0-9]+))?$`)
	specialPattern = regexp.MustCompile(`^[+-]?(?i:inf|infinity|nan)$`)

	errNotNumber = errors.New("is not a number")
	errNotWhole  = errors.New("is not a whole number; if it is a quantity, export the model again: older exports take no fractions")
	errTooWide   = errors.New("does not fit in 64 bits")
)

// plain reduces a value to nil, bool, int64, uint64 (if it is no int64), float64, string,
// time.Time or []any. Any other type is returned as it is.
func plain(value any) any {
	v := reflect.ValueOf(value)
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case !v.IsValid():
		return nil
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.Kind() == reflect.String:
		return v.String()
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		if v.Uint() > math.MaxInt64 {
			return v.Uint()
		}
		return int64(v.Uint())
	case v.CanFloat():
		if math.IsNaN(v.Float()) {
			return nil
		}
		return v.Float()
	case v.Kind() == reflect.Slice && v.IsNil():
		return nil
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return string(v.Bytes())
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = v.Index(i).Interface()
		}
		return items
	}
	if moment, ok := v.Interface().(time.Time); ok && moment.IsZero() {
		return nil
	}
	return v.Interface()
}

// clean returns "" for text that means missing.
func (s *Schema) clean(text string, field *Field) string {
	if s.Trim {
		text = strings.Trim(text, whiteSpace)
	}
	if slices.Contains(s.Missing, text) && !slices.Contains(field.NotMissing, text) {
		return ""
	}
	return text
}

// items lists the values of a cell, which may be one value, a list, or a list in text.
func (s *Schema) items(cell any, field *Field) ([]any, error) {
	switch value := plain(cell).(type) {
	case nil:
		return nil, nil
	case []any:
		return value, nil
	case string:
		if value = s.clean(value, field); value == "" {
			return nil, nil
		}
		if field.List {
			items, err := splitList(value, field.Separator, field.UnwrapItems || field.Kind != Bytes)
			return mapSlice(items, func(item string) any { return item }), err
		}
	}
	return []any{cell}, nil
}

// convert returns one value as int64, float64 or string, or as nil if it is missing.
func (s *Schema) convert(item any, field *Field) (any, error) {
	value := plain(item)
	if text, ok := value.(string); ok {
		switch text = s.clean(text, field); {
		case text == "" || field.Date && text == "NaT":
			return nil, nil
		case field.Date:
			return parseDate(text, field.DateFormat)
		case field.Kind == Bytes:
			return text, nil
		}
		whole, err := s.parseNumber(text, field.Kind)
		if field.Fractions && err == errNotWhole {
			if number, _ := s.parseNumber(text, Float); math.Abs(number.(float64)) < exactFloatLimit {
				return number, nil
			}
		}
		return whole, err
	}
	if number, ok := value.(float64); ok && field.Fractions && math.Abs(number) < 1<<63 {
		return number, nil
	}
	if moment, ok := value.(time.Time); ok && field.Date {
		return moment.Unix(), nil
	}
	if number, ok := value.(float64); ok && field.DateFormat == epochFormat {
		value = math.Floor(number)
	}
	return convertNumber(value, field.Kind)
}

func convertNumber(value any, kind Kind) (any, error) {
	switch number := value.(type) {
	case nil:
		return nil, nil
	case bool:
		if kind == Bytes {
			return strconv.FormatBool(number), nil
		} else if number {
			return convertNumber(int64(1), kind)
		}
		return convertNumber(int64(0), kind)
	case int64:
		switch kind {
		case Float:
			return float64(number), nil
		case Bytes:
			return strconv.FormatInt(number, 10), nil
		}
		return number, nil
	case uint64:
		switch kind {
		case Float:
			return float64(number), nil
		case Bytes:
			return strconv.FormatUint(number, 10), nil
		}
		return nil, errTooWide
	case float64:
		switch {
		case kind == Float:
			return number, nil
		case math.Abs(number) > exactFloatLimit:
			return nil, errors.New("is a float too large to be an exact integer; give it as integer or text")
		case number != math.Trunc(number):
			return nil, errNotWhole
		}
		return convertNumber(int64(number), kind)
	}
	return nil, fmt.Errorf("is a %T, which cannot be sent as %s", value, kind)
}

func (s *Schema) parseNumber(text string, kind Kind) (any, error) {
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		return convertNumber(lower == "true", kind)
	}
	if s.Decimal == "," {
		if strings.Contains(text, ".") {
			return nil, errors.New("is not a number with a decimal comma")
		}
		text = strings.ReplaceAll(text, ",", ".")
	}
	parts := decimalPattern.FindStringSubmatch(text)
	switch {
	case parts == nil && specialPattern.MatchString(text):
		if strings.HasSuffix(strings.ToLower(text), "nan") {
			return nil, nil
		} else if kind == Int64 {
			return nil, errTooWide
		}
	case parts == nil || parts[2]+parts[3] == "":
		return nil, errNotNumber
	case kind == Int64:
		return wholeNumber(parts[1], parts[2], parts[3], parts[4])
	}
	number, _ := strconv.ParseFloat(text, 64) // out of range, it is infinite
	return number, nil
}

// wholeNumber reads decimal text exactly, by moving its point.
func wholeNumber(sign, whole, fraction, exponent string) (int64, error) {
	digits := strings.TrimRight(whole+fraction, "0")
	shift, _ := strconv.ParseInt(exponent, 10, 32) // 0 if absent, clamped if huge
	zeros := int64(len(whole)-len(digits)) + shift
	switch {
	case digits == "":
		return 0, nil
	case zeros < 0:
		return 0, errNotWhole
	}
	number, err := strconv.ParseInt(sign+digits+strings.Repeat("0", int(min(zeros, 19))), 10, 64)
	if err != nil {
		return 0, errTooWide
	}
	return number, nil
}
