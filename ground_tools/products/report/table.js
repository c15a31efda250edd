// A table that sorts, and in which only the rows in sight exist. They stay in order, so Tab goes through them in turn.

class Table {
  /**
   * `columns` holds each one's title, its values, and whether it first sorts downwards. `compare` gives the first
   * order and breaks ties. `cells` makes a row's elements, and `choose` is told of each row that is chosen.
   */
  constructor(scroller, { columns, compare, cells, choose }) {
    [this.heading, this.body] = scroller.children;
    Object.assign(this, { scroller, columns, compare, cells, choose, rows: new Map(), order: [], sort: null, chosen: null });
    columns.forEach(([title, , downwards], column) => {
      const cell = this.heading.appendChild(element("span", "", { role: "columnheader" }));
      cell.appendChild(element("button", title)).onclick = () => {
        this.downwards = column === this.sort ? !this.downwards : downwards;
        this.sort = column;
        this.show(this.order);
      };
    });
    scroller.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(scroller);
  }

  get rowHeight() {
    return parseFloat(getComputedStyle(this.scroller).getPropertyValue("--row-height"));
  }

  show(indices) {
    const values = this.columns[this.sort]?.[1], sign = this.downwards ? -1 : 1;
    const byColumn = (a, b) => (values[a] === null) - (values[b] === null) || sign * ((values[a] > values[b]) - (values[a] < values[b]));
    this.order = [...indices].sort((a, b) => (values && byColumn(a, b)) || this.compare(a, b));
    [...this.heading.children].forEach((cell, column) => {
      if (column === this.sort) cell.setAttribute("aria-sort", this.downwards ? "descending" : "ascending");
      else cell.removeAttribute("aria-sort");
    });
    this.scroller.setAttribute("aria-rowcount", this.order.length + 1);
    this.body.replaceChildren();
    this.rows.clear();
    this.scroller.scrollTop = 0;
    this.draw();
  }

  /** Marks a row as the chosen one, or none, and brings it into sight. */
  mark(index) {
    this.chosen = index;
    this.reveal(this.order.indexOf(index));
  }

  reveal(place) {
    const { scroller, rowHeight } = this, room = scroller.clientHeight - this.heading.offsetHeight;
    if (place >= 0) scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, (place + 1) * rowHeight - room), place * rowHeight);
    this.draw();
  }

  draw() {
    const { scroller, rows, rowHeight } = this;
    const first = Math.max(Math.floor(scroller.scrollTop / rowHeight) - 4, 0);
    const last = Math.min(first + Math.ceil(scroller.clientHeight / rowHeight) + 8, this.order.length);
    this.body.style.height = `${this.order.length * rowHeight}px`;
    for (const [place, row] of rows) {
      if ((place < first || place >= last) && row !== document.activeElement) rows.delete(place) && row.remove();
    }
    for (let place = first; place < last; place++) {
      if (rows.has(place)) continue;
      const following = rows.get(Math.min(...[...rows.keys()].filter(other => other > place)));
      rows.set(place, this.body.insertBefore(this.makeRow(place), following ?? null));
    }
    for (const [place, row] of rows) {
      row.style.top = `${place * rowHeight}px`;
      row.setAttribute("aria-selected", this.order[place] === this.chosen);
    }
  }

  makeRow(place) {
    const row = element("div", "", { class: "row", role: "row", tabindex: 0, "aria-rowindex": place + 2 });
    row.append(...this.cells(this.order[place]));
    row.onclick = () => this.choose(this.order[place]);
    row.onfocus = () => (row.matches(":focus-visible") ? this.reveal(place) : null);
    row.addEventListener("keydown", event => {
      const last = this.order.length - 1;
      const next = { ArrowDown: Math.min(place + 1, last), ArrowUp: Math.max(place - 1, 0), Home: 0, End: last }[event.key];
      if (event.key === "Tab") return this.reveal(place);  // so that its neighbours exist
      if (event.key === "Enter" || event.key === " ") row.click();
      else if (next !== undefined) {
        this.reveal(next);
        this.rows.get(next).focus();
      } else return;
      event.preventDefault();
    });
    return row;
  }
}
